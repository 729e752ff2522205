/* Timeouts cut what has stopped, never early, and leave alone what still moves. */
#include "support/harness.h"
#include "support/tls_proxied.h"

#define DRIP_SECONDS 0.05

static void drip(int from, int to, double seconds) {
    for (const double end = now_seconds() + seconds; now_seconds() < end;) {
        pause_seconds(DRIP_SECONDS);
        send_text(from, ".");
        expect_text(to, ".");
    }
}

/* The daemon may date the last delivery by the kernel's clock ticks. */
static void expect_not_before(double started, double seconds) {
    const double passed = now_seconds() - started;
    cr_assert_geq(passed, seconds - 0.02, "cut after %.3f s, not %g", passed, seconds);
}

/* Keeps sending from `from` until the daemon cuts the connection for this reason. */
static void expect_cut_despite_sending(const struct proxied *proxy, int from, const char *reason) {
    eventually((try_send(from, ".", 1), stat_number(proxy->daemon, "totals.closed.%s", reason)));
}

RelayTest(timeouts, idle_resets_both_sides) {
    const struct proxied proxy = proxied_start("", "timeouts: {idle: 1s}");
    const struct link link = proxied_link(&proxy);
    drip(link.client, link.server, 0.3);
    const double started = now_seconds();
    expect_relayed(link);
    expect_reset(link.client);
    expect_not_before(started, 1);
    expect_reset(link.server);
    expect_stat(proxy.daemon, "listeners.front.closed.idle", 1);
}

SystemTest(timeouts, idle_ends_an_echo_connection_that_never_spoke) {
    const struct culvertd *daemon = culvertd_start_flags("--echo 0 --idle 300ms");
    const double started = now_seconds();
    expect_turned_away(stat_text(daemon, "listeners.0.addresses.0"));
    expect_not_before(started, 0.3);
    expect_stat(daemon, "totals.closed.idle", 1);
}

RelayPathTest(timeouts, bytes_in_one_direction_are_not_idleness) {
    const struct proxied proxy = proxied_start("", "timeouts: {idle: 1s}");
    const struct link link = proxied_link(&proxy);
    drip(link.client, link.server, 1.5);
    drip(link.server, link.client, 1.5);
    expect_relayed(link);
}

/* At this pace the daemon's send buffer has no room for seconds on end, so it gets no event. */
RelayPathTest(timeouts, a_slow_reader_is_not_idle_but_one_that_stops_is) {
    const struct proxied proxy = proxied_start("", "timeouts: {idle: 2s}");
    const struct link stopped = proxied_link(&proxy), slow = proxied_link(&proxy);
    setsockopt(slow.client, SOL_SOCKET, SO_RCVBUF, &(int){64 * KIB}, sizeof(int));
    sender_start(stopped.server, 1, SIZE_MAX, THEN_STAY);
    struct sender *reply = sender_start(slow.server, 2, 12 * MIB, THEN_HALF_CLOSE);

    struct payload received = {.seed = 2};
    for (const double end = now_seconds() + 10; now_seconds() < end; pause_seconds(DRIP_SECONDS))
        payload_expect(slow.client, &received, 16 * KIB);
    cr_assert_eq(payload_expect_to_end(slow.client, &received), 0);
    cr_assert_eq(received.offset, 12 * MIB);
    cr_assert_eq(sender_finish(reply), 0);
    close(slow.client);

    expect_stat(proxy.daemon, "totals.closed.idle", 1);
    cr_assert_eq(payload_expect_to_end(stopped.client, &(struct payload){.seed = 1}), ECONNRESET);
}

RelayTest(timeouts, read_idle_watches_only_the_client) {
    const struct proxied proxy = proxied_start("", "timeouts: {read_idle: 1s}");
    const struct link link = proxied_link(&proxy);
    drip(link.client, link.server, 1.5);
    expect_cut_despite_sending(&proxy, link.server, "read_idle");
}

RelayTest(timeouts, read_idle_does_not_blame_a_client_that_is_held_back) {
    const struct proxied proxy = proxied_start("", "timeouts: {read_idle: 1s}");
    const struct link link = proxied_link(&proxy);
    struct sender *upload = sender_start(link.client, 1, 64 * MIB, THEN_HALF_CLOSE);
    expect_silence(link.client, 2.5);
    payload_expect(link.server, &(struct payload){.seed = 1}, 64 * MIB);
    cr_assert_eq(sender_finish(upload), 0);
}

RelayTest(timeouts, read_idle_does_not_blame_a_client_that_has_finished) {
    const struct proxied proxy = proxied_start("", "timeouts: {read_idle: 1s}");
    const struct link link = proxied_link(&proxy);
    half_close(link.client);
    drip(link.server, link.client, 2);
}

RelayTest(timeouts, write_idle_watches_only_what_goes_to_the_client) {
    const struct proxied proxy = proxied_start("", "timeouts: {write_idle: 1s}");
    const struct link link = proxied_link(&proxy);
    drip(link.server, link.client, 1.5);
    expect_cut_despite_sending(&proxy, link.client, "write_idle");
}

RelayTest(timeouts, half_closed_reaps_a_silent_server) {
    const struct proxied proxy = proxied_start("", "timeouts: {half_closed: 500ms}");
    const struct link link = proxied_link(&proxy);
    expect_silence(link.client, 0.7); /* it does not apply while both sides are open */
    const double started = now_seconds();
    half_close(link.client);
    expect_reset(link.client);
    expect_not_before(started, 0.5);
    expect_stat(proxy.daemon, "totals.closed.half_closed", 1);
}

RelayTest(timeouts, half_closed_reaps_a_silent_client_and_follows_idle) {
    const struct proxied proxy = proxied_start("", "timeouts: {idle: 1s}");
    const struct link link = proxied_link(&proxy);
    half_close(link.server);
    expect_reset(link.server);
    expect_stat(proxy.daemon, "totals.closed.half_closed", 1);
}

RelayTest(timeouts, half_closed_may_be_longer_than_idle) {
    const struct proxied proxy = proxied_start("", "timeouts: {idle: 1s, half_closed: 1m}");
    const struct link link = proxied_link(&proxy);
    half_close(link.client);
    expect_silence(link.client, 1.5);
    drip(link.server, link.client, DRIP_SECONDS);
}

RelayPathTest(timeouts, half_closed_spares_a_dripping_server) {
    const struct proxied proxy = proxied_start("", "timeouts: {half_closed: 1s}");
    const struct link link = proxied_link(&proxy);
    half_close(link.client);
    expect_eof(link.server);
    drip(link.server, link.client, 2);
}

DataPathTest(timeouts, waiting_costs_no_cpu_in_any_state) {
    const struct proxied proxy = proxied_start("", "");
    proxied_link(&proxy);
    half_close(proxied_link(&proxy).client);
    half_close(proxied_link(&proxy).server);
    const struct link stalled = proxied_link(&proxy);
    half_close(stalled.client);
    payload_send_until_blocked(stalled.server, &(struct payload){.seed = 1});
    expect_quiet(proxy.daemon);
    cr_assert_eq(stat_number(proxy.daemon, "totals.active"), 4);
}

RelayTest(timeouts, on_idle_log_reports_each_period_and_keeps_the_connection) {
    const struct proxied proxy = proxied_start("", "timeouts: {idle: 200ms}, on_idle: log");
    const double started = now_seconds();
    const struct link link = proxied_link(&proxy);
    eventually(stat_number(proxy.daemon, "listeners.front.idle_events") >= 3);
    expect_not_before(started, 0.6);
    culvertd_expect_log(proxy.daemon, "idle");
    expect_relayed(link);
    cr_assert_eq(stat_number(proxy.daemon, "totals.closed.idle"), 0);
}

SystemTest(timeouts, connect_fails_only_the_client_of_a_server_that_never_answers) {
    const struct culvertd *daemon =
        culvertd_start("threads: {workers: 1}\n"
                       "listeners:\n"
                       "  dead: {listen: 0, to: '%s', timeouts: {connect: 700ms}}\n"
                       "  live: {listen: 0, to: '%s'}\n",
                       server_unresponsive().address, echo_server_start(LOOPBACK, "")->address);
    struct traffic *traffic = traffic_start(culvertd_address(daemon, "live"), 1, 1);
    const double started = now_seconds();
    const int client = client_connect(culvertd_address(daemon, "dead"));
    traffic_expect_progress(traffic);
    expect_reset(client);
    expect_not_before(started, 0.7);
    expect_stat(daemon, "listeners.dead.closed.connect_failed", 1);
}

/* The timers that the kernel runs on the daemon's side of the test's socket. */
static const char *far_timers(int fd) {
    return run_ok("ss -Htno src %s dst %s", socket_peer_address(fd), socket_local_address(fd));
}

SystemTest(timeouts, keepalive_is_set_on_both_sockets) {
    const struct proxied proxy = proxied_start("", "keepalive: 1h");
    const struct link link = proxied_link(&proxy);
    eventually(strstr(far_timers(link.client), "keepalive,59min"));
    eventually(strstr(far_timers(link.server), "keepalive,59min"));
}

SystemTest(timeouts, keepalive_covers_a_handshake_with_a_server_that_has_no_timeout) {
    const struct tls_proxied proxy =
        tls_proxied_start(TLS_OUT, .listener_keys = "keepalive: 1h, timeouts: {connect: off}");
    const struct link link = link_open(proxy.address, &proxy.server);
    eventually(strstr(far_timers(link.client), "keepalive,59min"));
    eventually(strstr(far_timers(link.server), "keepalive,59min"));
    control_ok(proxy.daemon, "kill listener=front");
}

SystemTest(timeouts, keepalive_can_be_turned_off) {
    const struct proxied proxy = proxied_start("", "keepalive: off");
    const struct link link = proxied_link(&proxy);
    expect_relayed(link);
    const char *timers = format("%s%s", far_timers(link.client), far_timers(link.server));
    cr_assert_eq(count_occurrences(timers, "ESTAB"), 2, "%s", timers);
    cr_assert_eq(count_occurrences(timers, "keepalive"), 0, "%s", timers);
}
