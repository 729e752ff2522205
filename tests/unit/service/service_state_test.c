#include "service/service_state.h"

#include "unit/saving.h"
#include "unit/service/one_service.h"

static struct state_writer writer = {.fd = -1, .is_rehearsal = true};
static struct state_reader reader;
static struct service copy;

TestSuite(service_state, .init = one_service_start, .fini = one_service_stop);

static const struct snapshot *save_and_restore(void) {
    service_save_settings(&service, &writer);
    service_save_traffic(&service, &writer);
    read_back(&writer, &reader);
    return restore_copy(&copy, &reader);
}

static void expect_settings(const struct snapshot *restored, const char *yaml) {
    cleanup_buffer struct buffer lines = {0};
    cr_assert_eq(prepare(FOR_CHECK, "%s", yaml), 0);
    cr_assert_eq(snapshot_diff(restored, candidate, &lines), 0);
    cr_expect_str_empty(buffer_text(&lines));
}

Test(service_state, settings_sockets_blocks_and_history_carry_on) {
    const char *yaml = "{max_connections: 9, listeners: {a: {listen: [0, 0], to: [1, 2]}, b: "
                       "{listen: 0, routes: {x.example: 3}}}}";
    apply("%s", yaml);
    blocklist_add(&service.workers.blocklist, &(struct block){cidr_of("10.0.0.0/8"), NEVER});
    service.reloads = 4;
    service_note_reload(&service, "refused");
    const struct snapshot *restored = save_and_restore();
    expect_settings(restored, yaml);
    cr_expect(copy.reloads == 4 && copy.started == service.started && copy.last_reload_failed);
    cr_expect_str_eq(copy.reload_error, "refused");
    cr_expect_eq(copy.workers.blocklist.count, 1);
    cr_assert_eq(restored->bindings.count, 3);
    for (size_t i = 0; i < 3; i++) {
        const struct binding *binding = &restored->bindings.items[i];
        cr_expect(address_equal(&binding->at.address, &socket_at(i)->at.address));
        cr_expect(binding->listener == restored->listeners[i / 2] && binding->socket->fd == -1);
    }
    const struct thread_counts threads = service_saved_threads(&reader);
    cr_expect(threads.workers == 1 && threads.bosses == 1);
}

Test(service_state, a_removed_listener_comes_back_only_for_its_connection) {
    const char *yaml = "listeners: {new: {listen: 0, mode: echo}}";
    apply("listeners: {old: {listen: 0, mode: echo, timeouts: {idle: 7m}}}");
    open_echo_client(0);
    apply("%s", yaml);
    expect_settings(save_and_restore(), yaml);
    cr_assert_eq(service_open_connections(&copy), 1);
    const struct terms *terms = LIST_FIRST(&copy.workers.each[0].connections)->terms;
    cr_expect(terms->idle == 7 * MINUTE && terms->reference.count == 1 && !terms->stats->listener);
    cr_expect_eq(listener_stats_totals(terms->stats).values[COUNT_BYTES_OUT], 1);
    cr_expect_eq(listeners_count_generations(&copy.listeners), 2);
}

Test(service_state, the_totals_of_listeners_that_have_gone_carry_on) {
    apply("listeners: {old: {listen: 0, mode: echo}}");
    close(open_echo_client(0));
    apply("listeners: {new: {listen: 0, mode: echo}}");
    turn_until(service.listeners.stats.retired.values[COUNT_ACCEPTED] == 1);
    save_and_restore();
    cr_expect_eq(copy.listeners.stats.retired.values[COUNT_ACCEPTED], 1);
}

Test(service_state, a_connection_being_set_up_is_the_only_holder_of_its_old_listener) {
    apply("listeners: {a: {listen: 0, mode: echo, accept_proxy: [127.0.0.1]}}");
    connect_to(&socket_at(0)->at.address);
    eventually(listener_stats_totals(listener_at(0)->terms->stats).values[COUNT_ACCEPTED] == 1);
    apply("listeners: {a: {listen: 0, mode: echo}}");
    const struct snapshot *restored = save_and_restore();
    const struct listener *old = LIST_FIRST(&copy.workers.each[0].connections)->setup->listener;
    cr_expect(old->proxies && old->reference.count == 1);
    cr_expect(restored->listener_count == 1 && restored->listeners[0]->terms == old->terms);
}
