#include "connection/pipeline.h"

#include "unit/connection/one_worker.h"

static int handlers_for(const char *keys) {
    cleanup_config struct config *config = config_of("listeners: {a: {listen: 0, %s}}", keys);
    return __builtin_popcount(pipeline_handlers_for(&config->listeners[0]));
}

Test(pipeline, a_listener_has_only_the_handlers_that_it_needs) {
    const int for_echo = handlers_for("mode: echo");
    cr_expect_eq(handlers_for("to: 1"), for_echo + 1);
    cr_expect_eq(handlers_for("routes: {a.example: 1}"), for_echo + 2);
    cr_expect_eq(handlers_for("mode: echo, accept_proxy: [10.0.0.0/8]"), for_echo + 1);
}

extern const struct handler dial_handler;

/* The dial handler shows that it was told by giving back its place at the server. */
Test(pipeline, a_handler_that_has_passed_on_is_told_of_the_close_only_if_it_holds) {
    start_listener("to: server");
    for (int holds = true; holds >= false; holds--) {
        open_unix_client();
        accept_server();
        const struct server *server = newest()->server;
        cr_assert(pipeline_is_held(newest(), &dial_handler) &&
                  !pipeline_is_active(newest(), &dial_handler));
        pipeline_hold(newest(), &dial_handler, holds);
        connection_close(newest(), CLOSED_KILLED);
        cr_expect_eq(server->active, holds ? 0 : 1);
    }
}

Test(pipeline, the_active_handler_is_told_of_the_close_without_holding) {
    start_listener("to: server");
    connection_limit_admits(&worker->workers->limit);
    worker_assign(worker, listener, 1);
    connection_open(worker, listener, unix_pair().near, &(struct peer){0});
    cr_assert(is_in_state("connecting"));
    const struct server *server = newest()->server;
    pipeline_hold(newest(), &dial_handler, false);
    connection_close(newest(), CLOSED_KILLED);
    cr_expect_eq(server->active, 0);
}
