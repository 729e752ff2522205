/* Loss, partitions and peers that vanish, between namespaces. */
#include "support/harness.h"
#include "support/upgrades.h"

#define PROBING "keepalive: 1s, timeouts: {idle: off, connect: 500ms}"

static struct proxied network_start(const char *keys) {
    if (harness_data_path().offload != OFFLOAD_NONE)
        return proxied_start("", keys);
    return proxied_start_in(rig_create((struct rig_options){0}), false,
                            &(struct culvertd_options){0}, "", keys);
}

static void drop_arriving(const struct rig *rig, struct netns where, const char *match) {
    netns_enter(where);
    netns_drop(format("meta l4proto tcp %s", match));
    netns_enter(rig->clients.end);
}

static void start_both_ways(struct link link, size_t size) {
    sender_start(link.client, 1, size, THEN_HALF_CLOSE);
    sender_start(link.server, 2, size, THEN_HALF_CLOSE);
}

static void expect_both_ways(const struct proxied *proxy, struct link link, size_t size) {
    payload_expect(link.server, &(struct payload){.seed = 1}, size);
    payload_expect(link.client, &(struct payload){.seed = 2}, size);
    expect_eof(link.server);
    expect_eof(link.client);
    expect_stat(proxy->daemon, "totals.closed.finished", 1);
}

DataPathTest(network, packet_loss_damages_nothing) {
    const struct proxied proxy = network_start("");
    const struct link link = proxied_link(&proxy);
    const struct netns everywhere[] = {proxy.rig->clients.end, proxy.rig->proxy,
                                       proxy.rig->servers.end};
    for (size_t i = 0; i < ARRAY_SIZE(everywhere); i++)
        drop_arriving(proxy.rig, everywhere[i], "numgen inc mod 23 == 5 counter");
    start_both_ways(link, 4 * MIB);
    expect_both_ways(&proxy, link, 4 * MIB);
    cr_assert_null(strstr(run_ok("nft list ruleset"), "packets 0 "), "nothing was lost");
}

RelayPathTest(network, a_connection_outlives_a_short_partition) {
    const struct proxied proxy = network_start("");
    const struct link link = proxied_link(&proxy);
    expect_relayed(link);
    rig_cut_off(proxy.rig, &proxy.rig->servers);
    start_both_ways(link, 4 * MIB);
    expect_silence(link.client, 0.5);
    expect_quiet(proxy.daemon);
    rig_reconnect(proxy.rig, &proxy.rig->servers);
    expect_both_ways(&proxy, link, 4 * MIB);
}

RelayTest(network, a_client_that_acknowledges_nothing_is_idle) {
    const struct proxied proxy = network_start("timeouts: {idle: 2s}");
    const struct link link = proxied_link(&proxy);
    drop_arriving(proxy.rig, proxy.rig->clients.end, "tcp flags psh");
    send_text(link.server, "never acknowledged");
    expect_reset(link.server);
    expect_stat(proxy.daemon, "totals.closed.idle", 1);
}

RelayTest(network, keepalive_ends_a_client_that_vanished) {
    const struct proxied proxy = network_start(PROBING);
    const struct link link = proxied_link(&proxy);
    expect_silence(link.server, 1.5); /* answered probes end nothing */
    rig_cut_off(proxy.rig, &proxy.rig->clients);
    expect_reset(link.server);
    expect_stat(proxy.daemon, "totals.closed.client_reset", 1);
}

RelayTest(network, keepalive_ends_a_server_that_vanished) {
    const struct proxied proxy = network_start(PROBING);
    const struct link link = proxied_link(&proxy);
    expect_relayed(link);
    rig_cut_off(proxy.rig, &proxy.rig->servers);
    expect_turned_away(proxy.address);
    expect_stat(proxy.daemon, "totals.closed.connect_failed", 1);
    expect_reset(link.client);
    expect_stat(proxy.daemon, "totals.closed.server_reset", 1);

    rig_reconnect(proxy.rig, &proxy.rig->servers);
    expect_relayed(proxied_link(&proxy));
}

/* The kernel sends no keepalive probe while bytes are in flight, and retries them for 15 minutes.
 * The cut is due after three to six periods here, as the retransmissions fall; a busy machine may
 * add to that. */
#define IN_FLIGHT_PERIOD 2
#define IN_FLIGHT_KEYS "keepalive: 2s, timeouts: {idle: off}"

static void expect_keepalive_cut(const struct proxied *proxy, int survivor, double last_heard,
                                 const char *reason) {
    expect_reset(survivor);
    const double periods = (now_seconds() - last_heard) / IN_FLIGHT_PERIOD;
    cr_assert(periods >= 2 && periods <= 10, "cut after %.1f keepalive periods", periods);
    expect_stat(proxy->daemon, format("totals.closed.%s", reason), 1);
}

/* Returns a time before the daemon last heard from either side. */
static double exchange(struct link link) {
    const double started = now_seconds();
    expect_relayed(link);
    return started;
}

RelayTest(network, keepalive_ends_a_vanished_server_with_a_request_in_flight) {
    const struct proxied proxy = network_start(IN_FLIGHT_KEYS);
    const struct link link = proxied_link(&proxy);
    const double last_heard = exchange(link);
    rig_cut_off(proxy.rig, &proxy.rig->servers);
    send_text(link.client, "request");
    expect_keepalive_cut(&proxy, link.client, last_heard, "server_reset");
}

RelayTest(network, keepalive_ends_a_vanished_client_with_a_reply_in_flight) {
    const struct proxied proxy = network_start(IN_FLIGHT_KEYS);
    const struct link link = proxied_link(&proxy);
    const double last_heard = exchange(link);
    rig_cut_off(proxy.rig, &proxy.rig->clients);
    send_text(link.server, "reply");
    expect_keepalive_cut(&proxy, link.server, last_heard, "client_reset");
}

RelayTest(network, keepalive_ends_a_vanished_server_with_a_fin_in_flight) {
    const struct proxied proxy = network_start(IN_FLIGHT_KEYS);
    const struct link link = proxied_link(&proxy);
    const double last_heard = exchange(link);
    rig_cut_off(proxy.rig, &proxy.rig->servers);
    half_close(link.client);
    expect_keepalive_cut(&proxy, link.client, last_heard, "server_reset");
}

RelayTest(network, keepalive_ends_a_vanished_server_with_bytes_in_flight_across_an_upgrade) {
    const struct proxied proxy = network_start(IN_FLIGHT_KEYS);
    const struct link link = proxied_link(&proxy);
    const double last_heard = exchange(link);
    rig_cut_off(proxy.rig, &proxy.rig->servers);
    send_text(link.client, "request");
    upgrade(proxy.daemon);
    expect_keepalive_cut(&proxy, link.client, last_heard, "server_reset");
}

RelayTest(network, keepalive_ends_a_vanished_server_although_the_client_goes_on_sending) {
    const struct proxied proxy = network_start(IN_FLIGHT_KEYS);
    const struct link link = proxied_link(&proxy);
    expect_relayed(link);
    rig_cut_off(proxy.rig, &proxy.rig->servers);
    eventually(try_send(link.client, ".", 1) == -ECONNRESET);
    expect_stat(proxy.daemon, "totals.closed.server_reset", 1);
}

RelayTest(network, keepalive_ends_a_client_that_vanished_with_its_window_closed) {
    const struct proxied proxy = network_start(IN_FLIGHT_KEYS);
    const struct link link = proxied_link(&proxy);
    payload_send_until_blocked(link.server, &(struct payload){.seed = 1});
    rig_cut_off(proxy.rig, &proxy.rig->clients);
    expect_reset(link.server);
    expect_stat(proxy.daemon, "totals.closed.client_reset", 1);
}

/* The fifth retransmission leaves after about 6 s, and the sixth after 13 s. Keepalive would send
 * its last probe between them, after 9 s. */
#define OUTAGE_KEYS "keepalive: 5s, timeouts: {idle: off}"

static void heal_after_five_retransmissions(const struct proxied *proxy) {
    netns_enter(proxy->rig->proxy);
    eventually(strstr(run_ok("ss -Hti dst %s", proxy->rig->servers.ip), "backoff:5"));
    rig_reconnect(proxy->rig, &proxy->rig->servers);
}

SystemTest(network, a_request_in_flight_outlives_an_outage_that_keepalive_would) {
    const struct proxied proxy = network_start(OUTAGE_KEYS);
    const struct link link = proxied_link(&proxy);
    expect_relayed(link);
    wait_until_delivered(link.server); /* or its own retransmission would show that it lives */
    rig_cut_off(proxy.rig, &proxy.rig->servers);
    send_text(link.client, "request");
    heal_after_five_retransmissions(&proxy);
    expect_text(link.server, "request");
}

SystemTest(network, a_fin_in_flight_outlives_an_outage_that_keepalive_would) {
    const struct proxied proxy = network_start(OUTAGE_KEYS);
    const struct link link = proxied_link(&proxy);
    expect_relayed(link);
    wait_until_delivered(link.server);
    rig_cut_off(proxy.rig, &proxy.rig->servers);
    half_close(link.client);
    heal_after_five_retransmissions(&proxy);
    expect_eof(link.server);
}

/* By the end, the kernel's window probes are several keepalive periods apart. */
RelayTest(network, keepalive_spares_live_readers_whose_windows_are_closed) {
    const struct proxied proxy = network_start("keepalive: 1s, timeouts: {idle: off}");
    const struct link link = proxied_link(&proxy);
    struct payload up = {.seed = 1}, down = {.seed = 2};
    payload_send_until_blocked(link.client, &up);
    payload_send_until_blocked(link.server, &down);
    pause_seconds(12);
    cr_assert_eq(stat_number(proxy.daemon, "totals.active"), 1);
    half_close(link.client);
    half_close(link.server);
    payload_expect_whole(link.server, up, 0);
    payload_expect_whole(link.client, down, 0);
}

/* Here the kernel's retries run out long before keepalive's time. */
DataPathTest(network, a_server_that_vanishes_mid_upload_is_a_reset) {
    const struct proxied proxy = network_start("timeouts: {idle: off}");
    const struct link link = proxied_link(&proxy);
    payload_transfer(link.client, link.server, 1, MIB);
    netns_enter(proxy.rig->proxy);
    netns_sysctl("net/ipv4/tcp_retries2", "2");
    rig_cut_off(proxy.rig, &proxy.rig->servers);
    cr_assert_eq(sender_finish(sender_start(link.client, 2, SIZE_MAX, THEN_STAY)), -ECONNRESET);
    expect_stat(proxy.daemon, "totals.closed.server_reset", 1);
}
