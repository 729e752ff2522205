#include "daemon/systemd.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <systemd/sd-daemon.h>

#define PINGS_PER_PERIOD 4

/* What a stop may take beyond its own timeout: resets, and flushing the logs. */
#define STOP_MARGIN (10 * SECOND)

static bool take_socket(struct bindings *bindings, int fd, const char *name,
                        struct buffer *errors) {
    if (sd_is_socket(fd, AF_UNSPEC, SOCK_STREAM, 1) <= 0) {
        buffer_printf(errors,
                      "systemd:%s is not a listening stream socket; its unit needs "
                      "ListenStream= and Accept=no\n",
                      name);
        return false;
    }
    char key[BINDING_KEY_MAX];
    snprintf(key, sizeof key, "systemd #%d", fd);
    const bool is_ready = fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK) == 0;
    struct binding *binding = is_ready ? bindings_add(bindings, key, fd) : NULL;
    if (!binding) {
        buffer_printf(errors, "cannot take systemd:%s: %s\n", name, strerror(errno));
        return false;
    }
    binding->is_inherited = binding->is_listening = true;
    snprintf(binding->source, sizeof binding->source, "systemd:%s", name);
    return true;
}

bool systemd_take_sockets(struct bindings *bindings, struct buffer *errors) {
    /* The variables must go: after an upgrade the PID would still match. */
    char **names = NULL;
    const int count = sd_listen_fds_with_names(true, &names);
    if (count < 0)
        buffer_printf(errors, "cannot take systemd's sockets: %s\n", strerror(-count));
    bool ok = count >= 0;
    for (int i = 0; i < count; i++) {
        ok &= take_socket(bindings, SD_LISTEN_FDS_START + i, names[i], errors);
        free(names[i]);
    }
    free(names);
    return ok;
}

void systemd_status(const struct service *service) {
    const size_t count = service_config(service)->listener_count;
    if (!service->is_stopping)
        sd_notifyf(false, "STATUS=Serving %zu listener%s%s", count, count == 1 ? "" : "s",
                   service->last_reload_failed ? "; the last reload failed" : "");
}

static void on_all_turning(struct tour *tour) {
    struct watchdog *watchdog = container_of(tour, struct watchdog, tour);
    struct loop *loop = watchdog->service->loop;
    sd_notify(false, "WATCHDOG=1");
    loop_set_timer(loop, &watchdog->timer, loop_now(loop) + watchdog->interval);
}

static void on_bosses_turning(struct tour *tour) {
    const struct service *service = container_of(tour, struct watchdog, tour)->service;
    tour->done = on_all_turning;
    group_tour(service->workers.group, tour, service->loop);
}

static void on_ping_due(struct timer *timer) {
    struct watchdog *watchdog = container_of(timer, struct watchdog, timer);
    watchdog->tour = (struct tour){.done = on_bosses_turning};
    group_tour(watchdog->service->boss_group, &watchdog->tour, watchdog->service->loop);
}

void systemd_ready(struct watchdog *watchdog, struct service *service) {
    hash_for_each (binding, service->bindings.by_key)
        if (binding->is_inherited && !binding->is_claimed)
            log_warning("no listener takes the socket %s, so its clients wait", binding->source);
    systemd_status(service);
    sd_notify(false, "READY=1");

    uint64_t period;
    if (sd_watchdog_enabled(false, &period) <= 0)
        return;
    *watchdog = (struct watchdog){.service = service,
                                  .interval = (nanos)period * MICROSECOND / PINGS_PER_PERIOD,
                                  .timer.fire = on_ping_due};
    on_ping_due(&watchdog->timer);
}

void systemd_stopping(const struct shutdown_config *shutdown) {
    /* systemd ignores UINT64_MAX, its own infinity, but one less saturates to that when added. */
    const nanos longest = shutdown->delay + shutdown->timeout + STOP_MARGIN;
    const uint64_t usec =
        shutdown->timeout > 0 ? (uint64_t)(longest / MICROSECOND) : UINT64_MAX - 1;
    sd_notifyf(false, "STOPPING=1\nSTATUS=Letting connections finish\nEXTEND_TIMEOUT_USEC=%ju",
               (uintmax_t)usec);
}
