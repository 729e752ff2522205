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
