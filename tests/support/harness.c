#include "support/harness.h"

#define TEST_SECONDS 180

static const char *test_name;
static struct data_path data_path;
static const char *failure_note;
static bool passed;

/* Tests leave their memory to the end of the process. The daemon's leaks are still reported. */
int __lsan_is_turned_off(void);
int __lsan_is_turned_off(void) {
    return 1;
}

struct data_path harness_data_path(void) {
    return data_path;
}

void harness_allow_seconds(unsigned seconds) {
    alarm(seconds);
}

void harness_note_on_failure(const char *note) {
    failure_note = note;
}

void skip_unless_root(const char *needed_for) {
    if (geteuid() != 0)
        cr_skip_test("needs root, for %s", needed_for);
}

void harness_need_descriptors(rlim_t count) {
    struct rlimit limit;
    cr_assert_eq(getrlimit(RLIMIT_NOFILE, &limit), 0);
    limit.rlim_cur = MAX(limit.rlim_cur, count);
    if (setrlimit(RLIMIT_NOFILE, &limit) < 0)
        cr_skip_test("needs a limit of %ju descriptors", (uintmax_t)count);
}

void harness_run(const char *name, void (*body)(void), struct data_path path) {
    test_name = name;
    data_path = path;
    signal(SIGPIPE, SIG_IGN);
    harness_allow_seconds(TEST_SECONDS);

    body();

    traffic_finish_all();
    sockets_reset_all();
    culvertd_finish_all();
    passed = true;
}

void harness_clean_up(void) {
    if (!passed) {
        culvertd_print_logs(test_name);
        rig_print_sockets();
    }
    if (!passed && failure_note)
        fprintf(stderr, "---- %s: %s\n", test_name, failure_note);
    process_kill_all();
    scratch_remove();
}
