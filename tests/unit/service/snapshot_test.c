#include <errno.h>

#include "unit/service/one_service.h"

#define RUNNING "listeners: {a: {listen: 0, to: db}}\npools: {db: {servers: [1]}}"

static void set_up(void) {
    one_service_start();
    apply(RUNNING);
}

TestSuite(snapshot, .init = set_up, .fini = one_service_stop);

static int prepare_larger(enum snapshot_purpose purpose, unsigned port) {
    return prepare(purpose,
                   "listeners: {a: {listen: 0, to: db, keepalive: 9s}, b: {listen: ['unix:%s', "
                   "%u], to: 3}}\npools: {db: {servers: [1, 2]}}",
                   scratch_path("b"), port);
}

static void expect_no_trace_once_freed(void) {
    snapshot_free(&candidate);
    const struct pool *pool = service.pools.by_name;
    cr_expect(HASH_COUNT(pool) == 1 && HASH_COUNT(pool->servers) == 1);
    cr_expect(!pool->staged && pool->users == 2, "the snapshot and its listener");
    cr_expect(HASH_COUNT(service.sockets.by_key) == 1 && socket_at(0)->users == 1);
    cr_expect_eq(access(scratch_path("b"), F_OK), -1);
    struct terms *terms = listener_at(0)->terms;
    cr_expect(TAILQ_FIRST(&service.listeners.terms) == terms && !TAILQ_NEXT(terms, link));
    cr_expect(terms->stats->users == 1 && !TAILQ_NEXT(terms->stats, link));
    cr_expect_null(TAILQ_NEXT(listener_at(0), link));
}

Test(snapshot, freeing_undoes_all_that_preparing_did) {
    cr_assert_eq(prepare_larger(FOR_SERVICE, 0), 0);
    cr_expect_eq(HASH_COUNT(service.sockets.by_key), 3);
    expect_no_trace_once_freed();
}

Test(snapshot, freeing_undoes_a_preparation_that_failed) {
    struct address taken;
    listen_on_loopback(&taken);
    cr_assert_eq(prepare_larger(FOR_SERVICE, address_port(&taken)), -EADDRINUSE);
    expect_contains(buffer_text(&candidate_errors), "listener b: cannot listen on 127.0.0.1:");
    expect_no_trace_once_freed();
}

Test(snapshot, a_dry_run_binds_without_listening_and_a_check_does_neither) {
    cr_assert_eq(prepare_larger(FOR_DRY_RUN, 0), 0);
    cr_expect_not(candidate->bindings.items[2].socket->is_listening);
    expect_no_trace_once_freed();
    cr_assert_eq(prepare_larger(FOR_CHECK, 0), 0);
    cr_expect_eq(HASH_COUNT(service.sockets.by_key), 1);
}

Test(snapshot, the_diff_is_that_of_the_two_files) {
    cleanup_buffer struct buffer lines = {0};
    cleanup_buffer struct buffer expected = {0};
    cr_assert_eq(prepare(FOR_CHECK, RUNNING), 0);
    cr_assert_eq(snapshot_diff(service.snapshot, candidate, &lines), 0);
    cr_expect_str_empty(buffer_text(&lines));

    cr_assert_eq(prepare_larger(FOR_CHECK, 0), 0);
    cr_assert_eq(snapshot_diff(service.snapshot, candidate, &lines), 0);
    cleanup_config struct config *running = config_of(RUNNING);
    config_diff(running, candidate->source, &expected);
    expect_contains(buffer_text(&lines), "keepalive");
    cr_expect_str_eq(buffer_text(&lines), buffer_text(&expected));
}
