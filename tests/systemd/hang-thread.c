/* Stops one thread of another process, as if it were stuck, until that process ends. */
#include <err.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

int main(int argc, char **argv) {
    const pid_t thread = argc == 2 ? (pid_t)strtol(argv[1], NULL, 10) : 0;
    if (thread <= 0)
        errx(2, "usage: hang-thread THREAD_ID");

    /* Unlike SIGSTOP, this leaves the other threads running. */
    if (ptrace(PTRACE_SEIZE, thread, NULL, NULL) < 0 ||
        ptrace(PTRACE_INTERRUPT, thread, NULL, NULL) < 0)
        err(1, "cannot stop thread %d", thread);

    int status;
    do {
        if (waitpid(thread, &status, __WALL) < 0)
            err(1, "cannot wait for thread %d", thread);
    } while (WIFSTOPPED(status));
    return 0;
}
