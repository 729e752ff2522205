#include "daemon/daemon.h"

#include <errno.h>
#include <stdio.h>
#include <sys/auxv.h>

#include "base/sink.h"
#include "control/location.h"
#include "daemon/signals.h"
#include "daemon/upgrade.h"
#include "service/budget.h"

#define EXIT_FLUSH_PATIENCE SECOND

static void on_upgrade_request(struct control *control, struct client *client) {
    upgrade_start(container_of(control, struct daemon, control), client);
}

static void locate_control(struct address *address) {
    const char *runtime = getenv("RUNTIME_DIRECTORY");
    if (runtime && strcmp(runtime, CONTROL_SERVICE_FOLDER) == 0) {
        address->local = (struct sockaddr_un){AF_UNIX, CONTROL_SERVICE_PATH};
        return;
    }
    const int result = control_user_location(address, true);
    if (result == 0)
        return;
    log_warning("serving without a control socket: cannot use %s: %s; name another with --control",
                address->local.sun_path,
                result == -EPERM ? "its folder is not private to this user" : strerror(-result));
    address->any.sa_family = AF_UNSPEC;
}

bool daemon_init(struct daemon *daemon, const struct threads_config *threads,
                 struct buffer *errors) {
    budget_claim_descriptors();
    struct loop *loop = loop_new("main", clock_now);
    int result = loop ? 0 : -errno;
    service_init(&daemon->service, loop);
    daemon->service.locate_control = locate_control;
    daemon->service.reloaded = systemd_status;
    daemon->control = (struct control){
        .service = &daemon->service, .flags = daemon->flags, .upgrade = on_upgrade_request};
    if (result == 0)
        result = signals_watch(daemon);
    if (result == 0)
        result = control_init(&daemon->control);
    if (result == 0)
        result = log_start();
    if (result == 0)
        result = service_start_threads(&daemon->service, threads);
    if (result < 0)
        buffer_printf(errors, "cannot start: %s\n", strerror(-result));
    return result == 0;
}

bool daemon_check(struct config *config, struct buffer *errors) {
    struct plan *plan = plan_new(shared_config_new(config), PLAN_CHECK, NULL, errors);
    struct service service;
    service_init(&service, plan ? loop_new("check", clock_now) : NULL);
    if (plan && !service.loop)
        buffer_printf(errors, "cannot check: %s\n", strerror(errno));
    const bool ok = service.loop && plan_prepare(plan, &service, errors) == 0;
    plan_free(&plan);
    loop_free(service.loop);
    return ok;
}

void daemon_flush_logs(const struct daemon *daemon, nanos patience) {
    const nanos deadline = clock_now() + patience;
    if (daemon->service.access_sink)
        sink_flush(daemon->service.access_sink, deadline);
    if (log_sink())
        sink_flush(log_sink(), deadline);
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

static void on_published(struct change *change) {
    struct daemon *daemon = container_of(change, struct daemon, start);
    struct service *service = &daemon->service;
    if (daemon->started)
        daemon->started(daemon);
    log_info("ready: culvert " PACKAGE_VERSION ", %zu worker%s, up to %zu connections",
             service->workers.count, service->workers.count == 1 ? "" : "s",
             (size_t)service->workers.gate.limit);
    systemd_ready(&daemon->watchdog, service);
    signals_enable(daemon);
}

void daemon_publish(struct daemon *daemon, struct plan *plan) {
    daemon->start.done = on_published;
    service_publish(&daemon->service, plan, &daemon->start);
}

enum exit_status daemon_serve(struct daemon *daemon) {
    struct service *service = &daemon->service;
    loop_run(service->loop);
    upgrade_abandon(daemon);
    service_stop_threads(service);
    entrances_clear(&service->plan->entrances, &service->bindings);
    log_info("stopped");
    daemon_flush_logs(daemon, EXIT_FLUSH_PATIENCE);
    return EXIT_OK;
}

static enum exit_status prepare(struct daemon *daemon, struct config *config,
                                struct buffer *errors) {
    log_set_format(config->log.format);
    log_set_level(config->log.level);
    daemon->binary_path = find_own_path();
    cleanup_plan struct plan *plan = plan_new(shared_config_new(config), PLAN_SERVE, NULL, errors);
    if (!plan || !daemon_init(daemon, &config->threads, errors) ||
        !systemd_take_sockets(&daemon->service.bindings, errors))
        return EXIT_RUNTIME;
    const int result = plan_prepare(plan, &daemon->service, errors);
    if (result < 0)
        return result == -EINVAL ? EXIT_USAGE : EXIT_RUNTIME;
    daemon_publish(daemon, take_pointer(plan));
    return EXIT_OK;
}

enum exit_status daemon_start(struct daemon *daemon, struct config *config) {
    cleanup_buffer struct buffer errors = {0};
    signals_block();
    const enum exit_status status = prepare(daemon, config, &errors);
    if (status == EXIT_OK)
        return daemon_serve(daemon);
    log_lines(LEVEL_ERROR, "", buffer_text(&errors));
    daemon_flush_logs(daemon, EXIT_FLUSH_PATIENCE);
    return status;
}
