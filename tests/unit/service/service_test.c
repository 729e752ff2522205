#include "unit/service/one_service.h"

static struct operation operations[3];
static char started[8];

TestSuite(service, .init = one_service_start, .fini = one_service_stop);

/* The second ends before it returns, as one that fails at once does. */
static void start(struct operation *operation) {
    started[strlen(started)] = (char)('a' + (operation - operations));
    if (operation == &operations[1])
        service_end_operation(&service);
}

Test(service, operations_run_one_at_a_time_in_the_order_asked) {
    for (size_t i = 0; i < ARRAY_SIZE(operations); i++) {
        operations[i].start = start;
        service_queue_operation(&service, &operations[i]);
    }
    cr_expect_str_eq(started, "a");
    service_end_operation(&service);
    cr_expect_str_eq(started, "abc");
    service_end_operation(&service);
    service_queue_operation(&service, &operations[0]);
    cr_expect_str_eq(started, "abca");
}

Test(service, the_connection_limit_is_the_files_or_else_the_budgets) {
    apply("{max_connections: 7, listeners: {a: {listen: 0, mode: echo}}}");
    cr_expect_eq(service.workers.limit.max, 7);
    apply("listeners: {a: {listen: 0, to: 1}}");
    cr_expect(service.workers.limit.max == service.budget.connections &&
              service.budget.per_connection == 2);
}
