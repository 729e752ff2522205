#include "daemon/rehearsal.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

#include "daemon/handover.h"

#define PATIENCE_SECONDS 10
#define OUTPUT_MAX (1024 * MIB)
#define ERRORS_MAX (64 * KIB)

static void close_files(struct rehearsal *rehearsal) {
    fd_close(&rehearsal->output_fd);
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
    char cause[80];
    snprintf(cause, sizeof cause, "the new program hung: it timed out after %d seconds",
             PATIENCE_SECONDS);
    rehearsal->done(rehearsal, NULL, cause);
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
    rehearsal->output_fd = handover_file(&(struct buffer){0});
    rehearsal->errors_fd = handover_file(&(struct buffer){0});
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
                   loop_now(rehearsal->loop) + PATIENCE_SECONDS * SECOND);
    return 0;
}

static json_t *read_verdict(const struct rehearsal *rehearsal) {
    cleanup_buffer struct buffer output = {0};
    handover_read(rehearsal->output_fd, &output, OUTPUT_MAX);
    json_t *verdict = json_loadb(buffer_text(&output), output.length, 0, NULL);
    if (!json_is_string(json_object_get(verdict, "version")) ||
        !json_is_string(json_object_get(verdict, "config")))
        json_decrefp(&verdict);
    return verdict;
}

static void explain(const struct rehearsal *rehearsal, int status, struct buffer *cause) {
    if (WIFSIGNALED(status))
        buffer_printf(cause, "the new program crashed: %s\n", strsignal(WTERMSIG(status)));
    else if (WEXITSTATUS(status) != 0)
        buffer_printf(cause, "the new program exited with status %d\n", WEXITSTATUS(status));
    else
        buffer_puts(cause, "the new program did not answer as culvertd does\n");
    handover_read(rehearsal->errors_fd, cause, ERRORS_MAX);
}

void rehearsal_end(struct rehearsal *rehearsal, int status) {
    rehearsal->child = 0;
    loop_set_timer(rehearsal->loop, &rehearsal->deadline, NEVER);
    json_t *verdict = status == 0 ? read_verdict(rehearsal) : NULL;
    cleanup_buffer struct buffer cause = {0};
    if (!verdict)
        explain(rehearsal, status, &cause);
    close_files(rehearsal);
    rehearsal->done(rehearsal, verdict, buffer_text(&cause));
}
