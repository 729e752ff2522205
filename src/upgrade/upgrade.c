#include "upgrade/upgrade.h"

#include <fcntl.h>
#include <stdio.h>

#include "base/log_file.h"
#include "service/publish.h"
#include "service/service_state.h"
#include "upgrade/handover.h"
#include "upgrade/handshake_hold.h"
#include "upgrade/rehearsal_parent.h"

struct upgrade {
    struct upgrades *upgrades;
    struct service *service;
    struct client *client;
    struct operation operation;
    struct rehearsal rehearsal;
    struct job open_log;
    struct handshake_hold hold;
    struct change change;
    struct buffer errors;

    /* What the next image is handed. */
    int program_fd; /* opened once, so that what is rehearsed is what is run */
    int old_program_fd;
    struct loop *main_loop;
    struct buffer placeholders; /* descriptors that close at the exec, and so are free after it */
    struct handover handover;
    struct state_writer state;
};

void upgrade_report_failure(struct client *client, const char *outcome, const char *cause) {
    cleanup_buffer struct buffer text = {0};
    buffer_printf(&text, "%s: %s", outcome, cause[0] ? cause : "out of memory");
    const char *lines = text.failed ? outcome : text.data;
    log_lines(LEVEL_ERROR, "", lines);
    if (client)
        client_fail_with_lines(client, lines);
}

static void close_state(struct state_writer *state) {
    handover_wipe(state->fd);
    if (state->out.data)
        explicit_bzero(state->out.data, state->out.capacity);
    fd_close(&state->fd);
    state_writer_free(state);
}

static void fail(struct upgrade *upgrade) {
    struct upgrades *upgrades = upgrade->upgrades;
    handshake_hold_release(&upgrade->service->workers);
    rehearsal_clear(&upgrade->rehearsal);
    listen_sockets_put_prebound(&upgrade->service->sockets);
    fd_close(&upgrade->program_fd);
    fd_close(&upgrade->old_program_fd);
    fd_close(&upgrade->handover.access_log_fd);
    loop_free(upgrade->main_loop);
    buffer_close_descriptors(&upgrade->placeholders);
    close_state(&upgrade->state);

    upgrade_report_failure(upgrade->client, UPGRADE_FAILED, buffer_text(&upgrade->errors));
    buffer_free(&upgrade->errors);
    upgrades->current = NULL;
    upgrades->signalled -= !upgrade->client;
    service_end_operation(upgrade->service);
    free(upgrade);
}

/* Passes `result` on, with its explanation if it is an error. */
static int explain(struct upgrade *upgrade, const char *action, int result) {
    return result >= 0 ? 0
                       : buffer_fail(&upgrade->errors, result, "cannot %s %s: %s", action,
                                     upgrade->upgrades->program, strerror(-result));
}

static int refuse_if_stopping(struct upgrade *upgrade) {
    return upgrade->service->is_stopping
               ? buffer_fail(&upgrade->errors, -ESHUTDOWN, "the daemon is stopping")
               : 0;
}

static int open_program(const char *path, int *fd) {
    *fd = open(path, O_PATH | O_CLOEXEC);
    return *fd < 0 ? -errno : 0;
}

/* Returns only if it fails. */
static int become_new_program(struct upgrade *upgrade) {
    const struct upgrades *upgrades = upgrade->upgrades;
    struct state_writer *state = &upgrade->state;
    char values[3][48], no_failure[] = HANDOVER_FAILURE "=";
    snprintf(values[0], sizeof values[0], HANDOVER_STATE "=%d", state->fd);
    snprintf(values[1], sizeof values[1], HANDOVER_OLD_PROGRAM "=%d", upgrade->old_program_fd);
    snprintf(values[2], sizeof values[2], HANDOVER_NEW_PROGRAM "=%d", upgrade->program_fd);
    cleanup_free char **environment =
        handover_environment((char *[]){values[0], values[1], values[2], no_failure}, 4);
    if (!environment)
        return -ENOMEM;
    const int files[] = {state->fd, upgrade->old_program_fd, upgrade->program_fd};
    buffer_append(&state->descriptors, files, sizeof files);
    upgrade->handover.reload_due = upgrades->signalled_reloads->requests > 0;
    upgrade->handover.upgrade_due = upgrades->signalled > (upgrade->client ? 0 : 1);
    control_save(upgrades->control, upgrade->client, state);

    service_save_traffic(upgrade->service, state);
    int result = handover_end_state(state, &upgrade->handover);
    const int *descriptors = (const void *)state->descriptors.data;
    for (size_t i = 0; result == 0 && i < state->descriptors.length / sizeof(int); i++)
        result = fcntl(descriptors[i], F_SETFD, 0) < 0 ? -errno : 0;
    if (result == 0) {
        fexecve(upgrade->program_fd, upgrades->argv, environment);
        result = -errno;
    }
    handover_seal_descriptors();
    service_carry_on(upgrade->service);
    return result;
}

static void on_accepting_again(struct change *change) {
    fail(container_of(change, struct upgrade, change));
}

static void on_paused(struct change *change) {
    struct upgrade *upgrade = container_of(change, struct upgrade, change);
    if (refuse_if_stopping(upgrade) == 0)
        explain(upgrade, "hand over to", become_new_program(upgrade));
    change->done = on_accepting_again;
    service_set_paused(upgrade->service, false, change);
}

static int reserve_descriptors(struct upgrade *upgrade) {
    int result = open_program("/proc/self/exe", &upgrade->old_program_fd)
        ?: handover_begin_state(&upgrade->state)
        ?: loop_new("main", clock_now, NULL, &upgrade->main_loop);
    for (size_t i = 0; result == 0 && i < upgrade->rehearsal.verdict.descriptors; i++) {
        const int fd = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);
        if (fd < 0)
            return -errno;
        buffer_append(&upgrade->placeholders, &fd, sizeof fd);
        if (upgrade->placeholders.failed) {
            close(fd);
            return -ENOMEM;
        }
    }
    return result;
}

/* The last of what can fail or take long, while traffic still runs. */
static int prepare_handover(struct upgrade *upgrade) {
    const struct rehearsal *rehearsal = &upgrade->rehearsal;
    const int log_fd = upgrade->handover.access_log_fd;
    if (rehearsal->verdict.access_log && log_fd < 0)
        return buffer_fail(&upgrade->errors, log_fd, "cannot open the access log %s: %s",
                           rehearsal->verdict.access_log, strerror(-log_fd));
    const int result = refuse_if_stopping(upgrade)
        ?: listen_sockets_prebind(&upgrade->service->sockets, &rehearsal->verdict.reader, &upgrade->errors)
        ?: explain(upgrade, "set aside descriptors for", reserve_descriptors(upgrade));
    if (result < 0)
        return result;
    upgrade->handover.main_loop = loop_descriptors(upgrade->main_loop);
    upgrade->handover.signal_fd = upgrade->upgrades->signal_fd;
    state_put_bytes(&upgrade->state, STATE_VERDICT, rehearsal->output.data,
                    rehearsal->output.length);
    service_save_settings(upgrade->service, &upgrade->state);
    return explain(upgrade, "write the state for", state_flush(&upgrade->state));
}

static void pause_accepting(struct handshake_hold *hold) {
    struct upgrade *upgrade = container_of(hold, struct upgrade, hold);
    if (prepare_handover(upgrade) < 0) {
        fail(upgrade);
        return;
    }
    log_info("upgrading from " PACKAGE_VERSION " to %s", upgrade->rehearsal.verdict.version);
    rehearsal_clear(&upgrade->rehearsal);
    upgrade->handover.paused_at = clock_now();
    upgrade->change.done = on_paused;
    service_set_paused(upgrade->service, true, &upgrade->change);
}

static void hold_handshakes(struct job *job) {
    struct upgrade *upgrade = container_of(job, struct upgrade, open_log);
    upgrade->hold.done = pause_accepting;
    handshake_hold_start(&upgrade->hold, &upgrade->service->workers, upgrade->service->loop);
}

static void open_access_log(struct job *job) {
    struct upgrade *upgrade = container_of(job, struct upgrade, open_log);
    upgrade->handover.access_log_fd = log_file_open(upgrade->rehearsal.verdict.access_log);
}

static void on_rehearsed(struct rehearsal *rehearsal, int result) {
    struct upgrade *upgrade = container_of(rehearsal, struct upgrade, rehearsal);
    struct service *service = upgrade->service;
    upgrade->open_log = (struct job){.work = open_access_log, .done = hold_handshakes};
    if (result == 0 && !rehearsal->verdict.access_log)
        hold_handshakes(&upgrade->open_log);
    else if (result < 0 ||
             explain(upgrade, "open the access log for",
                     blocking_submit(service->files, &upgrade->open_log, service->loop)) < 0)
        fail(upgrade);
}

static int start_rehearsal(struct upgrade *upgrade) {
    const struct upgrades *upgrades = upgrade->upgrades;
    cleanup(close_state) struct state_writer state = {.fd = -1, .is_rehearsal = true};
    int result = explain(upgrade, "open", open_program(upgrades->program, &upgrade->program_fd))
                     ?: explain(upgrade, "write the state for", handover_begin_state(&state));
    if (result < 0)
        return result;
    service_save_settings(upgrade->service, &state);
    service_save_traffic(upgrade->service, &state);
    result = handover_end_state(&state, &upgrade->handover);
    if (result < 0)
        return explain(upgrade, "write the state for", result);
    result = rehearsal_start(&upgrade->rehearsal, upgrade->program_fd, upgrades->argv, state.fd);
    state.fd = -1;
    return explain(upgrade, "run", result);
}

static void on_turn(struct operation *operation) {
    struct upgrade *upgrade = container_of(operation, struct upgrade, operation);
    upgrade->upgrades->current = upgrade;
    if (refuse_if_stopping(upgrade) < 0 || start_rehearsal(upgrade) < 0)
        fail(upgrade);
}

void upgrade_start(struct upgrades *upgrades, struct client *client) {
    struct upgrade *upgrade = upgrades->program ? malloc(sizeof *upgrade) : NULL;
    if (!upgrade) {
        upgrade_report_failure(client, UPGRADE_FAILED, "");
        return;
    }
    *upgrade = (struct upgrade){
        .upgrades = upgrades,
        .service = upgrades->service,
        .client = client,
        .operation.start = on_turn,
        .rehearsal = {.done = on_rehearsed,
                      .loop = upgrades->service->loop,
                      .errors = &upgrade->errors,
                      .output_fd = -1},
        .program_fd = -1,
        .old_program_fd = -1,
        .handover = HANDOVER_EMPTY,
        .state.fd = -1,
    };
    strcpy(upgrade->handover.old_version, PACKAGE_VERSION);
    snprintf(upgrade->handover.program, sizeof upgrade->handover.program, "%s", upgrades->program);
    upgrades->signalled += !client;
    service_queue_operation(upgrades->service, &upgrade->operation);
}

void upgrade_note_exit(struct upgrades *upgrades, pid_t child, int status) {
    if (upgrades->current && upgrades->current->rehearsal.child == child)
        rehearsal_end(&upgrades->current->rehearsal, status);
}

void upgrade_abandon(const struct upgrades *upgrades) {
    if (upgrades->current)
        rehearsal_abandon(&upgrades->current->rehearsal);
}
