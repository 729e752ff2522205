#include "daemon/stop.h"

#include "daemon/systemd.h"

#define POLL_INTERVAL (20 * MILLISECOND)

static const struct shutdown_config *settings_of(const struct stop *stop) {
    return &service_config(stop->service)->shutdown;
}

static void wake_after(struct stop *stop, nanos delay) {
    loop_set_timer(stop->service->loop, &stop->timer, loop_now(stop->service->loop) + delay);
}

static void on_visited(struct connection_visit *visit) {
    struct stop *stop = container_of(visit, struct stop, visit);
    stop->phase = STOP_DRAINING;
    wake_after(stop, 0);
}

static void for_each_connection(struct stop *stop,
                                void (*each)(struct connection_visit *, struct connection *)) {
    stop->phase = STOP_VISITING;
    stop->visit = (struct connection_visit){.each = each, .done = on_visited};
    service_for_each_connection(stop->service, &stop->visit);
}

static void cut(struct connection_visit *visit, struct connection *connection) {
    (void)visit;
    connection_close(connection, CLOSED_SHUTDOWN);
}

static void start_quiet_period(struct connection_visit *visit, struct connection *connection) {
    connection->worker->quiet_period =
        settings_of(container_of(visit, struct stop, visit))->quiet_period;
    connection_schedule(connection);
}

static void on_listeners_closed(struct change *change) {
    for_each_connection(container_of(change, struct stop, change), start_quiet_period);
}

static void close_listeners(struct stop *stop) {
    stop->phase = STOP_VISITING;
    stop->deadline = clock_deadline(loop_now(stop->service->loop), settings_of(stop)->timeout);
    stop->change.done = on_listeners_closed;
    service_close_listeners(stop->service, &stop->change);
}

static void check_drained(struct stop *stop) {
    const size_t left = service_open_connections(stop->service);
    if (left == 0) {
        loop_stop(stop->service->loop);
    } else if (stop->is_urgent || loop_now(stop->service->loop) >= stop->deadline) {
        log_warning_once("resetting the %zu connection%s still open", left, left == 1 ? "" : "s");
        for_each_connection(stop, cut);
    } else {
        wake_after(stop, POLL_INTERVAL);
    }
}

static void on_timer(struct timer *timer) {
    struct stop *stop = container_of(timer, struct stop, timer);
    if (stop->phase == STOP_DELAYING)
        close_listeners(stop);
    else if (stop->phase == STOP_DRAINING)
        check_drained(stop);
}

void stop_request(struct stop *stop, struct service *service) {
    if (stop->phase != STOP_NOT_ASKED) {
        stop->is_urgent = true;
        wake_after(stop, 0);
        return;
    }
    *stop = (struct stop){.service = service, .phase = STOP_DELAYING, .timer.fire = on_timer};
    service->is_stopping = true;
    const size_t open = service_open_connections(service);
    log_info("stopping, with %zu connection%s open%s", open, open == 1 ? "" : "s",
             open > 0 ? "; signal again to end them at once" : "");
    systemd_stopping(settings_of(stop));
    wake_after(stop, settings_of(stop)->delay);
}
