#include "unit/service/one_service.h"

#define ECHO(name) name ": {mode: echo, listen: 'unix:%s'}"

static const char *one, *two;

static void set_up(void) {
    one_service_start();
    one = scratch_path("one");
    two = scratch_path("two");
}

TestSuite(listener_identity, .init = set_up, .fini = one_service_stop);

static uint64_t accepted_by(size_t position) {
    return listener_stats_totals(listener_at(position)->terms->stats).values[COUNT_ACCEPTED];
}

Test(listener_identity, counters_follow_the_name_before_the_socket) {
    apply("listeners: {" ECHO("a") "}", one);
    open_echo_client(0);
    apply("listeners: {" ECHO("b") ", " ECHO("a") "}", one, two);
    cr_expect(accepted_by(0) == 0 && accepted_by(1) == 1);
}

Test(listener_identity, a_renamed_listener_is_known_by_its_socket) {
    apply("listeners: {" ECHO("a") "}", one);
    open_echo_client(0);
    apply("listeners: {" ECHO("b") "}", one);
    cr_expect_eq(accepted_by(0), 1);
    cr_expect_str_eq(listener_at(0)->terms->stats->name, "b");
}

Test(listener_identity, only_one_part_of_a_split_listener_gets_its_counters) {
    apply("listeners: {a: {mode: echo, listen: ['unix:%s', 'unix:%s']}}", one, two);
    open_echo_client(0);
    apply("listeners: {" ECHO("b") ", " ECHO("c") "}", one, two);
    cr_expect(accepted_by(0) == 1 && accepted_by(1) == 0);
}

Test(listener_identity, a_rename_does_not_end_a_drain) {
    apply("listeners: {a: {listen: 'unix:%s', to: 'unix:%s'}}", one, two);
    server_set_drained(listener_at(0)->to->servers, &(struct selector){0}, true, 0);
    apply("listeners: {b: {listen: 'unix:%s', to: 'unix:%s'}}", one, two);
    cr_expect(listener_at(0)->to->servers->drained);
}

Test(listener_identity, versions_that_relay_alike_share_their_terms) {
    apply("listeners: {a: {mode: echo, listen: 0}}");
    open_echo_client(0);
    const struct terms *terms = listener_at(0)->terms;
    apply("listeners: {a: {mode: echo, listen: 0, deny: [10.0.0.0/8]}}");
    cr_expect_eq(listener_at(0)->terms, terms);
    cr_expect_eq(listeners_count_generations(&service.listeners), 1);
}

Test(listener_identity, an_old_generation_lasts_as_long_as_its_connections) {
    apply("listeners: {a: {mode: echo, listen: 0}}");
    const int client = open_echo_client(0);
    for (int minutes = 1; minutes <= 3; minutes++)
        apply("listeners: {a: {mode: echo, listen: 0, timeouts: {idle: %dm}}}", minutes);
    cr_expect_eq(listeners_count_generations(&service.listeners), 2);
    close(client);
    turn_until(listeners_count_generations(&service.listeners) == 1);
}
