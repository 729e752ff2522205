/* A child process plays the new image, and a shell the old program, which prints the cause. */
#include "upgrade/fallback.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>

#include "support/scratch.h"
#include "unit/fixtures.h"
#include "upgrade/handover.h"

#define RETURNED 42

static int status;

TestSuite(fallback, .init = limit_test_time);

/* Returns what the old program printed. */
static const char *run_armed(void (*new_image)(int), int argument) {
    static struct buffer output;
    char *const argv[] = {format("sh"), format("-c"),
                          format("printf %%s \"$" HANDOVER_FAILURE "\""), NULL};
    int ends[2];
    cr_assert_eq(pipe(ends), 0);
    setenv(HANDOVER_FAILURE, "", true);
    const pid_t child = fork();
    cr_assert_geq(child, 0);
    if (child == 0) {
        dup2(ends[1], STDOUT_FILENO);
        signal(SIGALRM, SIG_DFL);
        fallback_arm(argv, open("/bin/sh", O_RDONLY));
        new_image(argument);
        _exit(RETURNED);
    }
    close(ends[1]);
    buffer_clear(&output);
    cr_assert_eq(buffer_read(&output, ends[0], MIB), 0);
    cr_assert_eq(waitpid(child, &status, 0), child);
    close(ends[0]);
    return buffer_text(&output);
}

static void fail(int cause_length) {
    fallback_now(memset(allocate(cause_length + 1), 'x', cause_length));
}

static void take_signal(int number) {
    raise(number);
}

static void disarm_then_fail(int number) {
    fallback_disarm();
    if (alarm(0) != 0)
        _exit(1);
    raise(number);
    fail(1);
}

Test(fallback, an_error_runs_the_old_program_with_a_cause_that_is_never_empty) {
    cr_expect_str_eq(run_armed(fail, 3), "xxx");
    cr_expect_str_eq(run_armed(fail, 0), "out of memory");
    const size_t length = strlen(run_armed(fail, 10000));
    cr_expect(length > KIB && length < 4 * KIB && status == 0);
}

Test(fallback, a_crash_or_a_hang_does_too) {
    static const int crashes[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT};
    for (size_t i = 0; i < ARRAY_SIZE(crashes); i++)
        expect_contains(run_armed(take_signal, crashes[i]), "crashed");
#ifndef __SANITIZE_THREAD__ /* which never delivers this one in a forked child */
    expect_contains(run_armed(take_signal, SIGALRM), "hung");
#endif
}

Test(fallback, disarming_stops_the_alarm_and_puts_the_signals_back) {
    cr_expect_str_empty(run_armed(disarm_then_fail, 0));
    cr_expect(WIFEXITED(status) && WEXITSTATUS(status) == RETURNED);
    cr_expect_str_empty(run_armed(disarm_then_fail, SIGALRM));
    cr_expect(WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM);
}
