#include "unit/connection/one_worker.h"

#define CONNECTIONS 100

Test(worker, the_one_with_the_fewest_connections_is_chosen) {
    struct worker each[3] = {{.load = 2}, {.load = 1}, {.load = 1}};
    struct workers three = {.each = each, .count = 3};
    cr_expect_eq(workers_choose(&three, NULL, (size_t[]){0, 0, 0}), &each[1]);
    cr_expect_eq(workers_choose(&three, NULL, (size_t[]){0, 1, 0}), &each[2]);
}

static bool keeps_client(size_t own_load, size_t other_load) {
    struct worker each[2] = {{.load = other_load}, {.load = own_load}};
    struct workers two = {.each = each, .count = 2};
    return workers_choose(&two, &each[1], (size_t[]){0, 0}) == &each[1];
}

Test(worker, one_that_accepts_keeps_the_client_unless_it_is_clearly_busier) {
    cr_expect(keeps_client(7, 0) && keeps_client(1100, 1000) && keeps_client(20, 1000));
    cr_expect(!keeps_client(8, 0) && !keeps_client(1200, 1000));
}

static unsigned times_seen[CONNECTIONS + 1];
static bool is_done;

/* Closes the connection and the one that the visit would come to next. */
static void close_two(struct connection_visit *visit, struct connection *connection) {
    (void)visit;
    times_seen[connection->id]++;
    struct connection *next = LIST_NEXT(connection, link);
    connection_close(connection, CLOSED_KILLED);
    connection_close(next, CLOSED_KILLED);
}

static void note_done(struct connection_visit *visit) {
    (void)visit;
    is_done = true;
}

Test(worker, a_visit_takes_several_turns_and_survives_closes) {
    start_listener("mode: echo");
    for (int i = 0; i < CONNECTIONS; i++)
        open_unix_client();
    struct connection_visit visit = {.each = close_two, .done = note_done};
    struct loop *visited = group_loop(worker->workers->group, 0);
    workers_for_each_connection(worker->workers, &visit, simulated_loop);
    loop_turn(visited, false);
    cr_expect(newest() && count(CLOSED_KILLED) > 0);
    turn_until((loop_turn(visited, false), is_done));
    cr_expect_eq(count(CLOSED_KILLED), CONNECTIONS);
    for (size_t id = 1; id <= CONNECTIONS; id++)
        cr_assert_eq(times_seen[id], id % 2 == 0, "connection %zu", id);
}

Test(worker, a_closed_connection_is_freed_at_the_end_of_the_turn) {
    start_listener("mode: echo");
    open_unix_client();
    struct connection *connection = newest();
    connection_close(connection, CLOSED_KILLED);
    connection_close(connection, CLOSED_IDLE);
    cr_expect_eq(LIST_FIRST(&worker->closed), connection);
    turn();
    cr_expect(LIST_EMPTY(&worker->closed) && count(CLOSED_IDLE) == 0);
}
