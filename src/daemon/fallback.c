#include "daemon/fallback.h"

#include <signal.h>
#include <string.h>

#include "daemon/handover.h"

#define PATIENCE_SECONDS 10

static const int fatal_signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGALRM};

/* Static, since a signal handler needs it and may not allocate. */
static struct {
    char *const *argv;
    int old_program_fd;
    char failure[4 * KIB];
    struct sigaction before[ARRAY_SIZE(fatal_signals)];
} way_back;

/* The old image has left a place for the cause, so that nothing here can fail. */
static void set_failure(const char *cause) {
    const size_t start = strlen(HANDOVER_FAILURE "=");
    memcpy(way_back.failure, HANDOVER_FAILURE "=", start);
    memcpy(way_back.failure + start, cause, strnlen(cause, sizeof way_back.failure - start - 1));
    for (char **entry = environ; *entry; entry++)
        if (strncmp(*entry, way_back.failure, start) == 0)
            *entry = way_back.failure;
}

void fallback_now(const char *cause) {
    if (!way_back.argv)
        return;
    alarm(0);
    set_failure(cause[0] ? cause : "out of memory");
    fexecve(way_back.old_program_fd, way_back.argv, environ);
}

static void on_fatal_signal(int number) {
    fallback_now(number == SIGALRM ? "the new program hung while it took over"
                                   : "the new program crashed while it took over");
    _exit(1);
}

void fallback_arm(char *const *argv, int old_program_fd) {
    way_back.argv = argv;
    way_back.old_program_fd = old_program_fd;
    /* Without SA_NODEFER, the old program would inherit the signal blocked. */
    const struct sigaction action = {.sa_handler = on_fatal_signal, .sa_flags = SA_NODEFER};
    for (size_t i = 0; i < ARRAY_SIZE(fatal_signals); i++)
        sigaction(fatal_signals[i], &action, &way_back.before[i]);
    alarm(PATIENCE_SECONDS);
}

void fallback_disarm(void) {
    if (!take_pointer(way_back.argv))
        return;
    alarm(0);
    for (size_t i = 0; i < ARRAY_SIZE(fatal_signals); i++)
        sigaction(fatal_signals[i], &way_back.before[i], NULL);
}
