#include "daemon/upgrade.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>

#include "daemon/handover.h"
#include "daemon/rehearsal.h"
#include "state/state.h"

#define FLUSH_PATIENCE (50 * MILLISECOND)

struct upgrade {
    struct daemon *daemon;
    struct client *client;
    struct operation operation;
    struct rehearsal rehearsal;
    struct change change;
    int program_fd; /* opened once, so that what is rehearsed is what is run */
    json_t *terms;  /* the state's "upgrade" part */
    char failure[256];
};

void upgrade_report_failure(struct client *client, const char *cause) {
    cleanup_buffer struct buffer text = {0};
    buffer_printf(&text, "upgrade failed, and version " PACKAGE_VERSION " serves on: %s", cause);
    const char *lines = text.failed ? "upgrade failed: out of memory" : text.data;
    log_lines(LEVEL_ERROR, "", lines);
    if (client)
        client_fail_with_lines(client, lines);
}

static void fail(struct upgrade *upgrade, const char *cause) {
    struct daemon *daemon = upgrade->daemon;
    fd_close(&upgrade->program_fd);
    json_decref(upgrade->terms);
    upgrade_report_failure(upgrade->client, cause);
    daemon->upgrade = NULL;
    daemon->signalled_upgrades -= !upgrade->client;
    service_end_operation(&daemon->service);
    free(upgrade);
}

static const char *describe(struct upgrade *upgrade, const char *action, int error) {
    snprintf(upgrade->failure, sizeof upgrade->failure, "cannot %s %s: %s", action,
             upgrade->daemon->binary_path, strerror(error));
    return upgrade->failure;
}

/*
 * Returns the descriptor of the state's file, or -errno. For a rehearsal, the workers run on except
 * while their connections are written.
 */
static int write_state(struct upgrade *upgrade, bool are_parked, struct buffer *descriptors) {
    struct daemon *daemon = upgrade->daemon;
    cleanup_buffer struct buffer state = {0};
    state_save_header(&daemon->service, upgrade->terms, &state, descriptors);
    if (!are_parked)
        group_park(daemon->service.workers.group);
    state_save_records(&daemon->control, upgrade->client, &state, descriptors);
    if (!are_parked)
        group_unpark(daemon->service.workers.group);
    return handover_file(&state);
}

/* Returns 0 or -errno. */
static int unseal(const struct buffer *descriptors) {
    for (size_t at = 0; at < descriptors->length; at += sizeof(int)) {
        int fd;
        memcpy(&fd, descriptors->data + at, sizeof fd);
        if (fcntl(fd, F_SETFD, 0) < 0)
            return -errno;
    }
    return descriptors->failed ? -ENOMEM : 0;
}

/* Returns -errno, if it returns. */
static int become_new_program(struct upgrade *upgrade) {
    cleanup_buffer struct buffer descriptors = {0};
    cleanup_close int old_program = open("/proc/self/exe", O_PATH | O_CLOEXEC);
    if (old_program < 0)
        return -errno;
    cleanup_close int state = write_state(upgrade, true, &descriptors);
    if (state < 0)
        return state;
    const int passed[] = {state, old_program, upgrade->program_fd};
    buffer_append(&descriptors, passed, sizeof passed);

    char values[3][48];
    snprintf(values[0], sizeof values[0], HANDOVER_STATE "=%d", state);
    snprintf(values[1], sizeof values[1], HANDOVER_OLD_PROGRAM "=%d", old_program);
    snprintf(values[2], sizeof values[2], HANDOVER_NEW_PROGRAM "=%d", upgrade->program_fd);
    char no_failure[] = HANDOVER_FAILURE "=";
    cleanup_free char **environment =
        handover_environment((char *[]){values[0], values[1], values[2], no_failure}, 4);
    int result = environment ? unseal(&descriptors) : -ENOMEM;
    if (result == 0) {
        daemon_flush_logs(upgrade->daemon, FLUSH_PATIENCE);
        fexecve(upgrade->program_fd, upgrade->daemon->argv, environment);
        result = -errno;
    }
    handover_seal_descriptors();
    return result;
}

static void on_accepting_again(struct change *change) {
    struct upgrade *upgrade = container_of(change, struct upgrade, change);
    fail(upgrade, upgrade->failure);
}

/* What signals have queued behind this upgrade, for the next image to do. */
static void note_queued_signals(struct upgrade *upgrade) {
    const struct daemon *daemon = upgrade->daemon;
    json_put(&upgrade->terms, "reload_due", json_boolean(daemon->hangups_due > 0));
    json_put(&upgrade->terms, "upgrade_due",
             json_boolean(daemon->signalled_upgrades > (upgrade->client ? 0 : 1)));
}

static void on_paused(struct change *change) {
    struct upgrade *upgrade = container_of(change, struct upgrade, change);
    struct service *service = &upgrade->daemon->service;
    snprintf(upgrade->failure, sizeof upgrade->failure, "the daemon is stopping");
    if (!service->is_stopping) {
        note_queued_signals(upgrade);
        group_park(service->workers.group);
        describe(upgrade, "hand over to", -become_new_program(upgrade));
        group_unpark(service->workers.group);
    }
    change->done = on_accepting_again;
    service_set_paused(service, false, change);
}

static void on_rehearsed(struct rehearsal *rehearsal, json_t *verdict, const char *cause) {
    struct upgrade *upgrade = container_of(rehearsal, struct upgrade, rehearsal);
    if (!verdict || upgrade->daemon->service.is_stopping) {
        fail(upgrade, verdict ? "the daemon is stopping" : cause);
        json_decref(verdict);
        return;
    }
    log_info("upgrading from " PACKAGE_VERSION " to %s",
             json_string_value(json_object_get(verdict, "version")));
    json_put(&upgrade->terms, "config", json_incref(json_object_get(verdict, "config")));
    json_decref(verdict);
    json_put(&upgrade->terms, "paused_at", json_integer(clock_now()));
    upgrade->change.done = on_paused;
    service_set_paused(&upgrade->daemon->service, true, &upgrade->change);
}

/* Returns NULL, or the cause of a failure. */
static const char *rehearse(struct upgrade *upgrade) {
    struct daemon *daemon = upgrade->daemon;
    if (daemon->service.is_stopping)
        return "the daemon is stopping";
    upgrade->program_fd = open(daemon->binary_path, O_PATH | O_CLOEXEC);
    if (upgrade->program_fd < 0)
        return describe(upgrade, "open", errno);
    upgrade->terms = json_pack("{ss so}", "old_version", PACKAGE_VERSION, "program",
                               json_exact(daemon->binary_path));

    cleanup_buffer struct buffer descriptors = {0};
    cleanup_close int state = write_state(upgrade, false, &descriptors);
    if (state < 0)
        return describe(upgrade, "write the state for", -state);
    upgrade->rehearsal = (struct rehearsal){.done = on_rehearsed, .loop = daemon->service.loop};
    const int result =
        rehearsal_start(&upgrade->rehearsal, upgrade->program_fd, daemon->argv, state);
    return result < 0 ? describe(upgrade, "run", -result) : NULL;
}

static void on_turn(struct operation *operation) {
    struct upgrade *upgrade = container_of(operation, struct upgrade, operation);
    upgrade->daemon->upgrade = upgrade;
    const char *failure = rehearse(upgrade);
    if (failure)
        fail(upgrade, failure);
}

void upgrade_start(struct daemon *daemon, struct client *client) {
    struct upgrade *upgrade = malloc(sizeof *upgrade);
    if (!upgrade) {
        upgrade_report_failure(client, "out of memory");
        return;
    }
    *upgrade = (struct upgrade){
        .daemon = daemon, .client = client, .operation.start = on_turn, .program_fd = -1};
    daemon->signalled_upgrades += !client;
    service_queue_operation(&daemon->service, &upgrade->operation);
}

void upgrade_note_exit(struct daemon *daemon, pid_t child, int status) {
    if (daemon->upgrade && daemon->upgrade->rehearsal.child == child)
        rehearsal_end(&daemon->upgrade->rehearsal, status);
}

void upgrade_abandon(const struct daemon *daemon) {
    if (daemon->upgrade)
        rehearsal_abandon(&daemon->upgrade->rehearsal);
}
