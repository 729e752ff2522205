#include "upgrade/fallback.h"

#include <signal.h>
#include <stdatomic.h>
#include <string.h>

#include "upgrade/handover.h"

#define TIMEOUT_SECONDS 10

static const int fatal_signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGALRM};

enum phase {
    DISARMED,
    ARMED,
    FALLING_BACK
};

/* Static, since a signal handler needs it and may not allocate. */
static struct {
    /* A signal may reach any thread. Either it falls back or traffic runs, never both. */
    _Atomic enum phase phase;
    char *const *argv;
    int old_program_fd;
    char failure[4 * KIB];
    struct sigaction before[ARRAY_SIZE(fatal_signals)];
} fallback;

/* The old image has left a place for the cause, so that nothing here can fail. The first one stays.
 */
static void set_failure(const char *cause) {
    const size_t start = strlen(HANDOVER_FAILURE "=");
    memcpy(fallback.failure, HANDOVER_FAILURE "=", start);
    memcpy(fallback.failure + start, cause, strnlen(cause, sizeof fallback.failure - start - 1));
    for (char **entry = environ; *entry; entry++)
        if (strcmp(*entry, HANDOVER_FAILURE "=") == 0)
            *entry = fallback.failure;
}

/* Returns whether it was still armed. If another thread is falling back, that will end this one. */
static bool leave_armed(enum phase next_phase) {
    enum phase phase = ARMED;
    if (atomic_compare_exchange_strong(&fallback.phase, &phase, next_phase))
        return true;
    while (phase == FALLING_BACK)
        pause();
    return false;
}

void fallback_now(const char *cause) {
    /* Ignoring the alarm also drops one that is pending, which would end the next image. */
    signal(SIGALRM, SIG_IGN);
    if (!leave_armed(FALLING_BACK))
        return;
    alarm(0);
    set_failure(cause[0] ? cause : "out of memory");
    fexecve(fallback.old_program_fd, fallback.argv, environ);
}

static void on_fatal_signal(int number) {
    fallback_now(number == SIGALRM ? "the new program hung while it took over"
                                   : "the new program crashed while it took over");
    if (number != SIGALRM || fallback.phase != DISARMED)
        _exit(1);
}

void fallback_arm(char *const *argv, int old_program_fd) {
    if (old_program_fd < 0)
        return;
    fallback.argv = argv;
    fallback.old_program_fd = old_program_fd;
    fallback.phase = ARMED;
    /* Without SA_NODEFER, the old program would inherit the signal blocked. */
    const struct sigaction action = {.sa_handler = on_fatal_signal, .sa_flags = SA_NODEFER};
    for (size_t i = 0; i < ARRAY_SIZE(fatal_signals); i++)
        sigaction(fatal_signals[i], &action, &fallback.before[i]);
    alarm(TIMEOUT_SECONDS);
}

void fallback_disarm(void) {
    if (!leave_armed(DISARMED))
        return;
    alarm(0);
    signal(SIGALRM, SIG_IGN);
    for (size_t i = 0; i < ARRAY_SIZE(fatal_signals); i++)
        sigaction(fatal_signals[i], &fallback.before[i], NULL);
}
