/* Which sockets a new configuration keeps, and which it binds. */
#include <errno.h>

#include "unit/saving.h"
#include "unit/service/one_service.h"

#define ECHO_ON(address) "listeners: {a: {mode: echo, listen: " address "}}"

TestSuite(bind, .init = one_service_start, .fini = one_service_stop);

Test(bind, a_socket_stays_while_its_address_is_asked_for) {
    apply(ECHO_ON("[0, 0]"));
    const struct listen_socket *kept = socket_at(0);
    cr_expect_neq(kept, socket_at(1));
    apply(ECHO_ON("0"));
    cr_expect(socket_at(0) == kept && HASH_COUNT(service.sockets.by_key) == 1);
    open_echo_client(0);
}

Test(bind, widening_keeps_the_narrow_socket_hidden_and_narrowing_shows_it_again) {
    const unsigned port = free_port();
    apply(ECHO_ON("%u"), port);
    const struct listen_socket *narrow = socket_at(0);
    apply(ECHO_ON("'0.0.0.0:%u'"), port);
    cr_expect(socket_at(1) == narrow && service.snapshot->bindings.items[1].is_hidden);
    open_echo_client(1);
    for (size_t i = 0; i < 2; i++) {
        int is_shared = 1;
        getsockopt(socket_at(i)->fd, SOL_SOCKET, SO_REUSEPORT, &is_shared,
                   &(socklen_t){sizeof(int)});
        cr_expect_not(is_shared, "a second daemon could take clients");
    }
    apply(ECHO_ON("%u"), port);
    cr_expect(socket_at(0) == narrow && narrow->is_announced &&
              HASH_COUNT(service.sockets.by_key) == 1);
}

Test(bind, a_unix_socket_is_replaced_each_time_that_its_file_is_deleted) {
    const char *path = scratch_path("a");
    for (int i = 0; i < 3; i++) {
        unlink(path);
        apply(ECHO_ON("'unix:%s'"), path);
        open_echo_client(0);
        const struct listen_socket *replacement = socket_at(0);
        apply(ECHO_ON("'unix:%s'"), path);
        cr_expect(socket_at(0) == replacement && HASH_COUNT(service.sockets.by_key) == 1);
    }
    apply(ECHO_ON("0"));
    cr_expect_eq(access(path, F_OK), -1);
}

Test(bind, one_run_reports_every_failure) {
    struct address taken;
    listen_on_loopback(&taken);
    cr_expect_lt(prepare(FOR_SERVICE, ECHO_ON("[%u, 'unix:%s', 0]"), address_port(&taken),
                         scratch_path("missing/a")),
                 0);
    cr_expect_eq(count_occurrences(buffer_text(&candidate_errors), "cannot listen on"), 2);
}

/* A dry run stands in for the rehearsal. */
static const struct state_reader *rehearse_sockets(const char *yaml) {
    static struct state_writer writer = {.fd = -1};
    static struct state_reader verdict;
    cr_assert_eq(prepare(FOR_DRY_RUN, "%s", yaml), 0);
    listen_sockets_save_new(&service.sockets, &writer);
    snapshot_free(&candidate);
    read_back(&writer, &verdict);
    return &verdict;
}

Test(bind, the_new_file_takes_the_sockets_that_were_bound_for_it) {
    apply(ECHO_ON("0"));
    const char *yaml = format(ECHO_ON("[0, 0, 'unix:%s']"), scratch_path("a"));
    cr_assert_eq(listen_sockets_prebind(&service.sockets, rehearse_sockets(yaml), NULL), 0);
    cr_assert_eq(HASH_COUNT(service.sockets.by_key), 3);
    apply("%s", yaml);
    cr_expect(!socket_at(0)->is_prebound && socket_at(1)->is_prebound && socket_at(2)->is_prebound);
    listen_sockets_put_prebound(&service.sockets);
    open_echo_client(1);
    open_echo_client(2);
}

Test(bind, sockets_bound_for_an_upgrade_that_fails_are_closed) {
    const unsigned port = free_port();
    const char *path = scratch_path("a");
    const struct state_reader *verdict =
        rehearse_sockets(format(ECHO_ON("['unix:%s', %u]"), path, port));
    const struct listen_address at = {.address = address_of(format("%u", port))};
    cr_assert_eq(listen_start(listen_bind(&at, false)), 0);
    cr_expect_eq(listen_sockets_prebind(&service.sockets, verdict, NULL), -EADDRINUSE);
    cr_expect_eq(access(path, F_OK), 0);
    listen_sockets_put_prebound(&service.sockets);
    cr_expect(!service.sockets.by_key && access(path, F_OK) == -1);
}

Test(bind, a_deleted_unix_socket_is_still_replaced_after_a_dry_run) {
    const char *path = scratch_path("a");
    apply(ECHO_ON("'unix:%s'"), path);
    unlink(path);
    cr_assert_eq(prepare(FOR_DRY_RUN, ECHO_ON("'unix:%s'"), path), 0);
    cr_expect_str_neq(candidate->bindings.items[0].socket->key, socket_at(0)->key);
    apply(ECHO_ON("'unix:%s'"), path);
    cr_assert_eq(access(path, F_OK), 0);
    open_echo_client(0);
}
