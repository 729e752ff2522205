/* The cases in which a connection with `offload: true` stays on sockets. */
#include "support/harness.h"
#include "support/offloaded.h"
#include "support/programs.h"

static const struct rig_options ipv4 = {0};

/* The next connection to `address` is the count-th to stay on sockets for this reason. */
static void expect_kept_at(const struct proxied *proxy, const char *address, const char *reason,
                           long count) {
    const struct link link = link_open(address, &proxy->server);
    eventually_or(
        (expect_relayed(link), stat_number(proxy->daemon, "offload.kept.%s", reason) == count),
        "not kept for its %s: %s", reason,
        json_dumps(json_at(control_ok(proxy->daemon, "stats"), "offload"), 0));
    cr_assert(!is_offloaded(proxy->daemon, link.client));
    expect_whole_streams(proxy, link);
    cr_assert_eq(stat_number(proxy->daemon, "offload.kept.%s", reason), count);
}

static void expect_kept(const struct proxied *proxy, const char *reason) {
    expect_kept_at(proxy, proxy->address, reason, 1);
}

static struct proxied start_with_server(const struct rig *rig, struct netns where,
                                        const char *address) {
    netns_enter(where);
    const struct server server = server_listen(address);
    struct culvertd *daemon = offloaded_start_daemon(
        rig, "listeners: {front: {listen: '192.0.2.1:2000', to: '%s', offload: true}}",
        server.address);
    return (struct proxied){
        .daemon = daemon, .address = "192.0.2.1:2000", .server = server, .rig = rig};
}

SystemTest(offload_kept, with_a_bandwidth_limit) {
    const struct proxied proxy =
        offloaded_start(rig_create(ipv4), "", "limits: {bandwidth: 100MiB/s}");
    expect_kept(&proxy, "bandwidth");
}

SystemTest(offload_kept, with_tls_that_ends_here) {
    const char *keys = format("tls: {certificate: '%s'}", certificate_make("a.test", "DNS:a.test"));
    const struct proxied proxy = offloaded_start(rig_create(ipv4), "", keys);
    struct process *client = process_start("openssl s_client -quiet -connect %s", proxy.address);
    const int server = server_accept(&proxy.server);
    eventually((send_text(server, "."), stat_number(proxy.daemon, "offload.kept.tls") == 1));
    send_text(server, "the end");
    eventually(strstr(file_read(client->output_path), ".the end"));
    process_kill(client);
}

/* Its first bytes may yet be a PROXY header, which must not reach the server. */
SystemTest(offload_kept, while_an_untrusted_client_has_not_spoken) {
    const struct proxied proxy =
        offloaded_start(rig_create(ipv4), "", "accept_proxy: [203.0.113.1]");
    const struct link link = link_open(proxy.address, &proxy.server);
    eventually((send_text(link.server, "."), expect_text(link.client, "."),
                stat_number(proxy.daemon, "offload.kept.accept_proxy") == 1));
    send_text(link.client, "PROXY TCP4 203.0.113.9 192.0.2.1 1000 2000\r\n");
    expect_reset(link.server);
}

SystemTest(offload_kept, once_one_side_has_finished) {
    const struct proxied proxy = offloaded_start(rig_create(ipv4), "", "");
    const struct link link = link_open(proxy.address, &proxy.server);
    half_close(link.client);
    eventually((send_text(link.server, "."), expect_text(link.client, "."),
                stat_number(proxy.daemon, "offload.kept.half_closed") == 1));
    payload_transfer(link.server, link.client, 1, MIB);
}

SystemTest(offload_kept, with_a_server_on_this_host) {
    const struct rig *rig = rig_create(ipv4);
    const char *const *address = STRINGS(LOOPBACK, "198.51.100.1:0", unix_address("server"));
    for (; *address; address++) {
        const struct proxied proxy = start_with_server(rig, rig->proxy, *address);
        expect_kept(&proxy, "local");
        culvertd_stop(proxy.daemon);
    }
}

SystemTest(offload_kept, with_legs_of_two_families) {
    const struct rig *rig = rig_create(ipv4);
    const struct proxied proxy = start_with_server(rig, rig->servers.end, "[2001:db8:2::2]:0");
    expect_kept(&proxy, "family");
}

SystemTest(offload_kept, with_an_option_that_only_one_leg_has) {
    const struct rig *rig = rig_create(ipv4);
    const struct proxied proxy = offloaded_start(rig, "", "");
    const struct netns ends[] = {rig->clients.end, rig->servers.end};
    long count = 0;
    for (const char *const *name = STRINGS("timestamps", "sack"); *name; name++) {
        for (size_t i = 0; i < ARRAY_SIZE(ends); i++) {
            rig_set_tcp(rig, ends[i], *name, 0);
            expect_kept_at(&proxy, proxy.address, "options", ++count);
            rig_set_tcp(rig, ends[i], *name, 1);
        }
    }
    rig_set_tcp(rig, rig->clients.end, "ecn", 1);
    expect_kept_at(&proxy, proxy.address, "options", ++count);
}

SystemTest(offload_kept, with_a_narrower_link_to_the_server) {
    const struct rig *rig = rig_create((struct rig_options){.links = LINKS_NO_OFFLOADS});
    rig_narrow(rig, "back", rig->proxy, rig->servers.end);
    const struct proxied proxy = offloaded_start(rig, "", "");
    expect_kept(&proxy, "mss");
}

SystemTest(offload_kept, with_nat_on_either_leg) {
    const struct rig *rig = rig_create(ipv4);
    const struct proxied proxy = offloaded_start(rig, "", "");
    rig_run(rig, rig->proxy,
            "nft 'table ip nat { chain in { type nat hook prerouting priority -100; "
            "tcp dport 80 redirect to %d; }; }'",
            address_port(proxy.address));
    expect_kept_at(&proxy, "192.0.2.1:80", "path", 1);
    rig_run(rig, rig->proxy,
            "nft 'table ip nat { chain out { type nat hook postrouting priority 100; "
            "oifname back meta l4proto tcp snat to 198.51.100.1:5000-5100; }; }'");
    expect_kept_at(&proxy, proxy.address, "path", 2);
}

SystemTest(offload_kept, with_a_peer_whose_packets_may_be_fragmented) {
    const struct rig *rig = rig_create(ipv4);
    rig_run(rig, rig->servers.end, "echo 1 > /proc/sys/net/ipv4/ip_no_pmtu_disc");
    const struct proxied proxy = offloaded_start(rig, "", "");
    expect_kept(&proxy, "path");
}

SystemTest(offload_kept, while_the_table_is_full) {
    const struct proxied proxy =
        offloaded_start(rig_create(ipv4), "tuning: {offload_connections: 2}", "");
    const struct link first = proxied_link(&proxy), second = proxied_link(&proxy);
    expect_kept(&proxy, "table_full");
    expect_forwarded(proxy.daemon, second);

    abort_connection(first.client);
    eventually(({
        const struct link link = link_open(proxy.address, &proxy.server);
        for (int i = 0; i < 30; i++, pause_seconds(0.01))
            expect_relayed(link);
        is_offloaded(proxy.daemon, link.client);
    }));
}

/* Bytes that the client does not take are in the daemon's hands, and it alone can repeat them. */
SystemTest(offload_kept, only_while_bytes_wait_for_a_reader) {
    const struct proxied proxy = offloaded_start(rig_create(ipv4), "", "");
    const struct link link = link_open(proxy.address, &proxy.server);
    const size_t sent = payload_send_until_blocked(link.server, &(struct payload){.seed = 1});
    for (int i = 0; i < 500; i++)
        payload_transfer(link.client, link.server, i, 1);
    cr_assert(!is_offloaded(proxy.daemon, link.client));
    payload_expect(link.client, &(struct payload){.seed = 1}, sent);
    offload_hand_over(proxy.daemon, link);
}
