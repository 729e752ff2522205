#include "faults/rounds.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "support/harness.h"

#define ROUND_SECONDS 120

static struct script *script;
static bool has_fired;
static FILE *history;

void faults_prepare(enum fault_scope scope, unsigned depth) {
    const char *path = scratch_path("faults");
    cleanup_close int fd = open(path, O_RDWR | O_CREAT, 0600);
    cr_assert_eq(ftruncate(fd, sizeof *script), 0);
    script = mmap(NULL, sizeof *script, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    history = fopen(scratch_path("history"), "we");
    cr_assert(script != MAP_FAILED && history);
    const char *deeper = getenv("FAULT_DEPTH");
    script->scope = scope;
    script->depth = MIN(deeper ? strtoul(deeper, NULL, 10) : depth, SCRIPT_MAX_DEPTH);
    setenv(SCRIPT_VARIABLE, path, 1);
    harness_note_on_failure(script->description);
}

struct culvertd *faulty_start(const char *yaml, ...) {
    const struct culvertd_options options = {.binary = BUILD_DIR "/tests/faulty-culvertd",
                                             .hosts = "127.0.0.1 server.test"};
    return culvertd_start_with(&options, "%s", format_arguments(yaml));
}

void fault_arm(const struct culvertd *daemon) {
    harness_allow_seconds(ROUND_SECONDS);
    script->description[0] = '\0';
    script->pid = daemon->process->pid;
    script->round++;
    script->state = SCRIPT_ARMED;
}

void fault_disarm(void) {
    has_fired = !atomic_compare_exchange_strong(&script->state, &(enum script_state){SCRIPT_ARMED},
                                                SCRIPT_IDLE);
    if (!has_fired)
        return;
    eventually(script->state == SCRIPT_FIRED);
    script->state = SCRIPT_IDLE;
    fprintf(history, "%s\n", script->description);
    if (getenv("FAULT_TRACE"))
        fprintf(stderr, "%s\n", script->description);
}

bool fault_fired(void) {
    return has_fired;
}

bool fault_may_cost_a_connection(void) {
    return has_fired && !script->is_harmless;
}

void expect_faults(const char *const *names) {
    fflush(history);
    const char *injected = file_read(scratch_path("history"));
    for (; *names; names++)
        cr_assert(strstr(injected, *names), "the test never came to %s", *names);
}
