#include "daemon/systemd.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <systemd/sd-daemon.h>

#define PINGS_PER_PERIOD 4

/* What a stop may take beyond its own timeout: resets, and flushing the logs. */
#define STOP_MARGIN (10 * SECOND)

static int take_socket(struct listen_sockets *sockets, int fd, const char *name,
                       struct buffer *errors) {
    if (sd_is_socket(fd, AF_UNSPEC, SOCK_STREAM, 1) <= 0)
        return invalid(errors,
                       "systemd:%s is not a listening stream socket; its unit needs "
                       "ListenStream= and Accept=no\n",
                       name);
    char key[SOCKET_KEY_MAX];
    snprintf(key, sizeof key, "systemd #%d", fd);
    struct listen_socket *socket;
    const int result = fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK) < 0
                           ? -EBADF
                           : listen_sockets_add(sockets, key, fd, &socket);
    if (result < 0)
        return buffer_fail(errors, result, "cannot take systemd:%s: %s\n", name, strerror(-result));
    socket->is_inherited = socket->is_listening = true;
    snprintf(socket->source, sizeof socket->source, "systemd:%s", name);
    return 0;
}

int systemd_take_sockets(struct listen_sockets *sockets, struct buffer *errors) {
    /* The variables must go: after an upgrade the PID would still match. */
    cleanup_free char **names = NULL;
    const int count = sd_listen_fds_with_names(true, &names);
    if (count < 0)
        return buffer_fail(errors, count, "cannot take systemd's sockets: %s\n", strerror(-count));
    int result = 0;
    for (int i = 0; i < count; i++) {
        result = take_socket(sockets, SD_LISTEN_FDS_START + i, names[i], errors) ?: result;
        free(names[i]);
    }
    return result;
}

void systemd_status(const struct service *service) {
    const size_t count = service->snapshot->listener_count;
    if (!service->is_stopping)
        sd_notifyf(false, "STATUS=Serving %zu listener%s%s", count, count == 1 ? "" : "s",
                   service->last_reload_failed ? "; the last reload failed" : "");
}

static void on_all_turning(struct loop_visit *visit) {
    struct watchdog *watchdog = container_of(visit, struct watchdog, visit);
    struct loop *loop = watchdog->service->loop;
    sd_notify(false, "WATCHDOG=1");
    loop_set_timer(loop, &watchdog->timer, loop_now(loop) + watchdog->interval);
}

static void on_bosses_turning(struct loop_visit *visit) {
    const struct service *service = container_of(visit, struct watchdog, visit)->service;
    visit->done = on_all_turning;
    group_for_each_loop(service->workers.group, visit, service->loop);
}

static void on_ping_due(struct timer *timer) {
    struct watchdog *watchdog = container_of(timer, struct watchdog, timer);
    watchdog->visit = (struct loop_visit){.done = on_bosses_turning};
    group_for_each_loop(watchdog->service->boss_group, &watchdog->visit, watchdog->service->loop);
}

void systemd_warn_of_unused(const struct service *service) {
    hash_for_each (socket, service->sockets.by_key)
        if (socket->is_inherited && socket->role == ROLE_NONE)
            log_warning("no listener takes the socket %s, so its clients wait", socket->source);
}

void systemd_ready(struct watchdog *watchdog, struct service *service) {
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
