#include "faults/inject.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unwind.h>
#include <xxhash.h>

#include "base/buffer.h"
#include "faults/script.h"
#include "upgrade/handover.h"

/* fault_is_due() and the wrapper that called it. */
#define OWN_FRAMES 2

/* The linker marks the program's own code with these. */
extern const char __executable_start[], __etext[];

/* Offsets into the program, which stay the same across an exec. */
struct place {
    size_t count;
    uintptr_t frames[OWN_FRAMES + SCRIPT_MAX_DEPTH];
};

static struct script *script;
static bool is_rehearsal;
static unsigned round_at_start;
static _Thread_local unsigned starved_round;

__attribute__((constructor)) static void map_script(void) {
    cleanup_close int fd = open(getenv(SCRIPT_VARIABLE) ?: "", O_RDWR);
    struct script *mapped = mmap(NULL, sizeof *script, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (mapped == MAP_FAILED) {
        perror(SCRIPT_VARIABLE);
        exit(EXIT_FAILURE);
    }
    is_rehearsal = getenv(HANDOVER_REHEARSE) != NULL;
    round_at_start = mapped->round;
    script = mapped;
}

static bool thread_is(const char *role) {
    char name[16] = "";
    prctl(PR_GET_NAME, name);
    return strncmp(name, role, strlen(role)) == 0;
}

static bool is_in_scope(void) {
    if ((is_rehearsal ? getppid() : getpid()) != script->pid)
        return false;
    if (script->scope == SCOPE_TRAFFIC)
        return thread_is("boss") || thread_is("worker");
    const enum fault_scope own = is_rehearsal                      ? SCOPE_REHEARSAL
                                 : round_at_start == script->round ? SCOPE_NEW_IMAGE
                                                                   : SCOPE_CONTROL;
    return own == script->scope && !thread_is("worker") && !thread_is("config");
}

static _Unwind_Reason_Code add_frame(struct _Unwind_Context *context, void *argument) {
    struct place *place = argument;
    const uintptr_t offset = _Unwind_GetIP(context) - 1 - (uintptr_t)__executable_start;
    if (offset < (uintptr_t)__etext - (uintptr_t)__executable_start)
        place->frames[place->count++] = offset;
    return place->count < OWN_FRAMES + script->depth ? _URC_NO_REASON : _URC_END_OF_STACK;
}

/* The slot that has the key, or the free one where it belongs. */
static _Atomic uint64_t *slot_for(uint64_t key) {
    size_t at = key % SCRIPT_MAX_FAULTS;
    while (script->done[at] != 0 && script->done[at] != key)
        at = (at + 1) % SCRIPT_MAX_FAULTS;
    return &script->done[at];
}

static void describe(const struct fault *fault, const struct place *place) {
    struct buffer text = BUFFER_OVER(script->description);
    buffer_printf(&text, "fault %u, %s from %s: addr2line -fips -e tests/faulty-culvertd",
                  script->round, fault->name, fault->wrapper + strlen("__wrap_"));
    for (size_t i = OWN_FRAMES; i < place->count; i++)
        buffer_printf(&text, " %#jx", (uintmax_t)place->frames[i]);
    script->is_harmless = fault->is_harmless;
}

bool fault_is_due(const struct fault *fault) {
    if (!script || script->state != SCRIPT_ARMED || !is_in_scope())
        return false;
    struct place place = {0};
    _Unwind_Backtrace(add_frame, &place);
    const uint64_t name_hash = XXH3_64bits(fault->name, strlen(fault->name));
    const uint64_t key = XXH3_64bits_withSeed(&place, sizeof place, name_hash) | 1;
    if (*slot_for(key) == key ||
        !atomic_compare_exchange_strong(&script->state, &(enum script_state){SCRIPT_ARMED},
                                        SCRIPT_FIRING))
        return false;
    *slot_for(key) = key;
    describe(fault, &place);
    script->state = SCRIPT_FIRED;
    errno = fault->error;
    return true;
}

void fault_next_allocation(void) {
    starved_round = script->round;
}

bool fault_allocation_is_due(void) {
    if (starved_round == 0)
        return false;
    const bool is_due = starved_round == script->round && script->state == SCRIPT_FIRED;
    starved_round = 0;
    errno = ENOMEM;
    return is_due;
}
