/* The graceful stop: no new clients, present ones finish, and what is cut is reset. */
#include "support/harness.h"

#define PATIENT "shutdown: {timeout: 1h}"

static void begin_stop(const struct proxied *proxy, int signal) {
    culvertd_signal(proxy->daemon, signal);
    expect_stat(proxy->daemon, "stopping", true);
}

static bool is_listening(const struct proxied *proxy) {
    return *run_ok("ss -Htln src %s", proxy->address);
}

static void let_a_connection_finish(int signal) {
    const struct proxied proxy = proxied_start(PATIENT, "");
    const struct link link = proxied_link(&proxy);
    begin_stop(&proxy, signal);
    eventually(!is_listening(&proxy));
    expect_relayed(link);

    half_close(link.client);
    struct sender *reply = sender_start(link.server, 1, 4 * MIB, THEN_CLOSE);
    payload_expect(link.client, &(struct payload){.seed = 1}, 4 * MIB);
    expect_eof(link.client);
    cr_assert_eq(sender_finish(reply), 0);
    cr_assert_eq(culvertd_wait(proxy.daemon), 0);
}

RelayTest(stop, sigterm_closes_the_listeners_and_lets_connections_finish) {
    let_a_connection_finish(SIGTERM);
}

SystemTest(stop, sigint_does_the_same) {
    let_a_connection_finish(SIGINT);
}

SystemTest(stop, a_reply_still_in_the_kernel_outlives_the_daemon) {
    const struct proxied proxy = proxied_start(PATIENT, "");
    const struct link link = proxied_link(&proxy);
    begin_stop(&proxy, SIGTERM);
    half_close(link.client);
    sender_start(link.server, 1, 256 * KIB, THEN_HALF_CLOSE);
    cr_assert_eq(culvertd_wait(proxy.daemon), 0);
    payload_expect(link.client, &(struct payload){.seed = 1}, 256 * KIB);
    expect_eof(link.client);
}

static void expect_cut_and_clean_exit(const struct proxied *proxy, struct link link) {
    expect_reset(link.client);
    expect_reset(link.server);
    cr_assert_eq(culvertd_wait(proxy->daemon), 0);
}

RelayTest(stop, the_timeout_resets_what_is_left) {
    const struct proxied proxy = proxied_start("shutdown: {timeout: 500ms}", "");
    const struct link link = proxied_link(&proxy);
    const double started = now_seconds();
    culvertd_signal(proxy.daemon, SIGTERM);
    expect_cut_and_clean_exit(&proxy, link);
    cr_assert_geq(now_seconds() - started, 0.5);
}

RelayTest(stop, a_second_signal_resets_at_once) {
    const struct proxied proxy = proxied_start(PATIENT, "");
    const struct link link = proxied_link(&proxy), stalled = proxied_link(&proxy);
    payload_send_until_blocked(stalled.server, &(struct payload){.seed = 1});
    begin_stop(&proxy, SIGTERM);
    culvertd_signal(proxy.daemon, SIGINT);
    expect_cut_and_clean_exit(&proxy, link);
    cr_assert_eq(payload_expect_to_end(stalled.client, &(struct payload){.seed = 1}), ECONNRESET);
}

SystemTest(stop, the_delay_keeps_accepting_until_a_second_signal) {
    const struct proxied proxy = proxied_start("shutdown: {delay: 1h}", "");
    begin_stop(&proxy, SIGTERM);
    expect_quiet(proxy.daemon);
    const struct link link = proxied_link(&proxy);
    expect_relayed(link);
    culvertd_signal(proxy.daemon, SIGTERM);
    expect_cut_and_clean_exit(&proxy, link);
}

SystemTest(stop, the_timeout_counts_from_the_end_of_the_delay) {
    const struct proxied proxy = proxied_start("shutdown: {delay: 500ms, timeout: 500ms}", "");
    const struct link link = proxied_link(&proxy);
    const double started = now_seconds();
    culvertd_signal(proxy.daemon, SIGTERM);
    expect_cut_and_clean_exit(&proxy, link);
    cr_assert_geq(now_seconds() - started, 1);
}

RelayTest(stop, the_quiet_period_closes_only_silent_connections_and_in_order) {
    const struct proxied proxy = proxied_start("shutdown: {quiet_period: 1s, timeout: 1h}", "");
    const struct link silent = proxied_link(&proxy), chatty = proxied_link(&proxy);
    begin_stop(&proxy, SIGTERM);
    eventually((expect_relayed(chatty), stat_number(proxy.daemon, "totals.closed.shutdown") == 1));
    expect_eof(silent.client);
    expect_eof(silent.server);

    expect_relayed(chatty);
    expect_eof(chatty.client);
    cr_assert_eq(culvertd_wait(proxy.daemon), 0);
}

RelayTest(stop, the_quiet_period_never_ends_a_wait_for_a_reply) {
    const struct proxied proxy = proxied_start("shutdown: {quiet_period: 50ms, timeout: 1h}", "");
    const struct link answered = proxied_link(&proxy), asking = proxied_link(&proxy);
    const struct link ended = proxied_link(&proxy);
    send_text(answered.client, "query");
    expect_text(answered.server, "query");
    send_text(asking.client, "query");
    expect_text(asking.server, "query");
    half_close(ended.client);
    expect_eof(ended.server);
    begin_stop(&proxy, SIGTERM);
    expect_silence(answered.client, 0.5);

    send_text(answered.server, "rows");
    cr_assert_str_eq(receive_to_eof(answered.client), "rows");
    culvertd_signal(proxy.daemon, SIGTERM);
    expect_reset(asking.client);
    expect_reset(ended.client);
    cr_assert_eq(culvertd_wait(proxy.daemon), 0);
}

RelayPathTest(stop, the_quiet_period_spares_a_connection_with_undelivered_bytes) {
    const struct proxied proxy = proxied_start("shutdown: {quiet_period: 300ms, timeout: 1h}", "");
    const struct link link = proxied_link(&proxy);
    const size_t sent = payload_send_until_blocked(link.server, &(struct payload){.seed = 1});
    begin_stop(&proxy, SIGTERM);
    expect_silence(link.server, 1);
    payload_expect(link.client, &(struct payload){.seed = 1}, sent);
    expect_eof(link.client);
    cr_assert_eq(culvertd_wait(proxy.daemon), 0);
}
