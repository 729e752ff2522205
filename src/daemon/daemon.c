#include "daemon/daemon.h"

#include <stdio.h>
#include <sys/auxv.h>

#include "daemon/signals.h"
#include "service/cpu_count.h"

static void on_upgrade_request(struct control *control, struct client *client) {
    upgrade_start(&container_of(control, struct daemon, control)->upgrades, client);
}

static int explain(int result, struct buffer *errors) {
    return result == 0 ? 0 : buffer_fail(errors, result, "cannot start: %s\n", strerror(-result));
}

/* All that belongs to the main loop. It opens only what `handed` lacks. */
static int init(struct daemon *daemon, const struct handover *handed) {
    descriptor_limit_raise();
    struct loop *loop;
    const int result = loop_new("main", clock_now,
                                handed->main_loop.epoll >= 0 ? &handed->main_loop : NULL, &loop);
    if (result < 0)
        return result;
    service_init(&daemon->service, loop);
    daemon->service.reloaded = systemd_status;
    daemon->control = (struct control){
        .service = &daemon->service, .flags = daemon->flags, .upgrade = on_upgrade_request};
    daemon->upgrades.service = &daemon->service;
    daemon->upgrades.control = &daemon->control;
    daemon->upgrades.signalled_reloads = &daemon->hangups;
    return signals_watch(daemon, handed->signal_fd) ?: control_init(&daemon->control) ?: log_start();
}

int daemon_check(struct config *config, struct buffer *errors) {
    struct snapshot *snapshot = NULL;
    struct service service;
    struct loop *loop = NULL;
    int result = snapshot_load(config, FOR_CHECK, NULL, NULL, &snapshot, errors)
                     ?: explain(loop_new("check", clock_now, NULL, &loop), errors);
    service_init(&service, loop);
    result = result ?: snapshot_prepare(snapshot, &service, errors);
    snapshot_free(&snapshot);
    loop_free(loop);
    return result;
}

/* Links stay unresolved, so that an upgrade follows one that was pointed at a new release. */
static char *find_own_path(void) {
    const char *path = (const char *)getauxval(AT_EXECFN); /* NOLINT(performance-no-int-to-ptr) */
    if (path[0] == '/')
        return strdup(path);
    cleanup_free char *folder = getcwd(NULL, 0);
    char *joined;
    return asprintf(&joined, "%s/%s", folder ? folder : ".", path) < 0 ? NULL : joined;
}

static void become_ready(struct daemon *daemon) {
    struct service *service = &daemon->service;
    const struct workers *workers = &service->workers;
    config_watch_start(&daemon->config_watch, service, daemon->flags);
    log_info("ready: culvert " PACKAGE_VERSION ", %zu worker%s, up to %zu connections",
             workers->count, workers->count == 1 ? "" : "s", (size_t)workers->limit.max);
    systemd_ready(&daemon->watchdog, service);
}

/* Signals wait for this, so that a stop or a reload starts from the file's settings. */
static void finish_start(struct daemon *daemon) {
    systemd_warn_of_unused(&daemon->service);
    signals_enable(daemon);
}

static enum exit_status serve(struct daemon *daemon) {
    loop_run(daemon->service.loop);
    upgrade_abandon(&daemon->upgrades);
    service_close(&daemon->service);
    control_close(&daemon->control);
    log_info("stopped");
    service_flush_logs(&daemon->service);
    return EXIT_OK;
}

static void on_published(struct change *change) {
    struct daemon *daemon = container_of(change, struct daemon, start);
    become_ready(daemon);
    finish_start(daemon);
}

enum exit_status daemon_start(struct daemon *daemon, struct config *config) {
    struct service *service = &daemon->service;
    cleanup_buffer struct buffer errors = {0};
    signals_block();
    log_set_format(config->log.format);
    log_set_level(config->log.level);
    daemon->upgrades.program = find_own_path();
    const struct thread_counts threads = {cpu_count_workers(&config->threads),
                                          config->threads.boss};
    struct snapshot *snapshot = NULL;
    const int result = snapshot_load(config, FOR_SERVICE, NULL, NULL, &snapshot, &errors)
        ?: explain(init(daemon, &(struct handover)HANDOVER_EMPTY) ?: service_start_threads(service, threads, NULL, NULL), &errors)
        ?: systemd_take_sockets(&service->sockets, &errors)
        ?: snapshot_prepare(snapshot, service, &errors);
    if (result < 0) {
        snapshot_free(&snapshot);
        log_lines(LEVEL_ERROR, "", buffer_text(&errors));
        service_flush_logs(service);
        return result == -EDEADLK ? EXIT_USAGE : EXIT_RUNTIME;
    }
    service->config_digest = inputs_digest(&daemon->config_watch.inputs);
    daemon->start.done = on_published;
    service_publish(service, snapshot, &daemon->start);
    service_unpark(service);
    return serve(daemon);
}

static void on_taken_over(struct takeover *takeover) {
    become_ready(container_of(takeover, struct daemon, takeover));
}

static void on_takeover_done(struct takeover *takeover) {
    finish_start(container_of(takeover, struct daemon, takeover));
}

enum exit_status daemon_take_over(struct daemon *daemon, struct buffer *errors) {
    struct takeover *takeover = &daemon->takeover;
    takeover->upgrades = &daemon->upgrades;
    takeover->serving = on_taken_over;
    takeover->done = on_takeover_done;
    signals_block();
    if (takeover_open(takeover, errors) < 0 || !daemon->flags ||
        explain(init(daemon, &takeover->state.handover), errors) < 0 ||
        takeover_restore(takeover, errors) < 0) {
        takeover_fail(takeover, buffer_text(errors));
        service_flush_logs(&daemon->service);
        return EXIT_RUNTIME;
    }
    takeover_commit(takeover);
    return serve(daemon);
}
