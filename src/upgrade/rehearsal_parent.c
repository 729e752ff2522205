#include "upgrade/rehearsal_parent.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

#include "upgrade/handover.h"

#define TIMEOUT_SECONDS 10
#define ERRORS_MAX (64 * KIB)

static void wipe_and_close(int *fd) {
    handover_wipe(*fd);
    fd_close(fd);
}

/* The output stays for rehearsal_clear(), since the verdict points into it. */
static void close_files(struct rehearsal *rehearsal) {
    wipe_and_close(&rehearsal->state_fd);
    fd_close(&rehearsal->errors_fd);
}

void rehearsal_abandon(const struct rehearsal *rehearsal) {
    if (rehearsal->child > 0)
        kill(-rehearsal->child, SIGKILL);
}

/* It does not wait for the exit: a child that is stuck in the kernel may never get that far. */
static void on_deadline(struct timer *timer) {
    struct rehearsal *rehearsal = container_of(timer, struct rehearsal, deadline);
    rehearsal_abandon(rehearsal);
    rehearsal->child = 0;
    close_files(rehearsal);
    rehearsal->done(
        rehearsal,
        buffer_fail(
            rehearsal->errors, -ETIMEDOUT,
            "the new program hung, or waited for a name or a file: it timed out after %d seconds",
            TIMEOUT_SECONDS));
}

/* Returns 0 or an errno. Copying a descriptor onto itself clears its close-on-exec. */
static int spawn(struct rehearsal *rehearsal, int program_fd, char *const *argv, int state_fd,
                 char *const *environment) {
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", program_fd);
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    posix_spawn_file_actions_init(&files);
    posix_spawnattr_init(&attributes);
    const int error = posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP)
        ?: posix_spawn_file_actions_adddup2(&files, rehearsal->output_fd, STDOUT_FILENO)
        ?: posix_spawn_file_actions_adddup2(&files, rehearsal->errors_fd, STDERR_FILENO)
        ?: posix_spawn_file_actions_adddup2(&files, state_fd, state_fd)
        ?: posix_spawn_file_actions_adddup2(&files, program_fd, program_fd)
        ?: posix_spawn(&rehearsal->child, path, &files, &attributes, argv, environment);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    return error;
}

int rehearsal_start(struct rehearsal *rehearsal, int program_fd, char *const *argv, int state_fd) {
    char state[48];
    char rehearse[] = HANDOVER_REHEARSE "=1";
    snprintf(state, sizeof state, HANDOVER_STATE "=%d", state_fd);
    cleanup_free char **environment = handover_environment((char *[]){state, rehearse}, 2);
    rehearsal->state_fd = state_fd;
    rehearsal->output_fd = handover_new_file();
    rehearsal->errors_fd = handover_new_file();
    int result = environment ? MIN(rehearsal->output_fd, rehearsal->errors_fd) : -ENOMEM;
    if (result >= 0)
        result = -spawn(rehearsal, program_fd, argv, state_fd, environment);
    if (result < 0) {
        rehearsal->child = 0;
        close_files(rehearsal);
        return result;
    }
    rehearsal->deadline.fire = on_deadline;
    loop_set_timer(rehearsal->loop, &rehearsal->deadline,
                   loop_clock(rehearsal->loop) + TIMEOUT_SECONDS * SECOND);
    return 0;
}

void rehearsal_end(struct rehearsal *rehearsal, int status) {
    struct buffer *errors = rehearsal->errors;
    rehearsal->child = 0;
    loop_set_timer(rehearsal->loop, &rehearsal->deadline, NEVER);
    int result = 0;
    if (WIFSIGNALED(status))
        result = buffer_fail(errors, -ECHILD, "the new program crashed: %s\n",
                             strsignal(WTERMSIG(status)));
    else if (WEXITSTATUS(status) != 0)
        result = buffer_fail(errors, -ECHILD, "the new program exited with status %d\n",
                             WEXITSTATUS(status));
    else if (handover_map(rehearsal->output_fd, &rehearsal->output) < 0 ||
             verdict_read(&rehearsal->verdict, rehearsal->output) < 0)
        result = buffer_fail(errors, -EBADMSG, "the new program did not answer as culvertd does\n");
    if (result < 0 && lseek(rehearsal->errors_fd, 0, SEEK_SET) == 0)
        buffer_read(errors, rehearsal->errors_fd, ERRORS_MAX);
    close_files(rehearsal);
    rehearsal->done(rehearsal, result);
}

void rehearsal_clear(struct rehearsal *rehearsal) {
    handover_unmap(&rehearsal->output);
    wipe_and_close(&rehearsal->output_fd);
}
