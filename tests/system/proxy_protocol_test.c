/* PROXY headers, in and out. Addresses outside loopback are only ever text in a header. */
#include "support/harness.h"
#include "support/openings.h"
#include "support/visits.h"

#define TRUSTING "accept_proxy: [127.0.0.1]"
#define STRANGER "127.0.1.1:0"
#define CLIENT4 "192.0.2.1:4000"
#define DIALLED4 "198.51.100.2:443"
#define CLIENT6 "[2001:db8::1]:4000"
#define DIALLED6 "[2001:db8::2]:443"

struct front {
    struct culvertd *daemon;
    const char *address;
    struct server server;
};

static struct front start_between(const char *listen, const char *server, const char *keys,
                                  const char *send_proxy) {
    struct front front = {.server = server_listen(server)};
    front.daemon = culvertd_start("defaults: {timeouts: {handshake: 60s}}\n"
                                  "listeners: {front: {listen: '%s', to: main, %s}}\n"
                                  "pools: {main: {servers: ['%s'], send_proxy: %s}}",
                                  listen, keys, front.server.address, send_proxy);
    front.address = culvertd_address(front.daemon, "front");
    return front;
}

static struct front start(const char *keys, const char *send_proxy) {
    return start_between("0", LOOPBACK, keys, send_proxy);
}

static struct bytes header(const char *version, const char *source, const char *destination) {
    return strcmp(version, "v1") == 0 ? bytes_of_text(proxy_v1_line(source, destination))
                                      : proxy_v2_header(source, destination, 0);
}

/* The server speaks first, so the header must not wait for the client's bytes. */
static void expect_header_for_a_silent_client(const struct front *front, const char *version,
                                              const char *dialled) {
    const struct link link = link_open(dialled, &front->server);
    expect_opening(link.server, header(version, socket_local_address(link.client), dialled));
    send_text(link.server, "220 ready\r\n");
    expect_text(link.client, "220 ready\r\n");
    expect_relayed(link);
}

SystemTest(proxy_protocol, the_header_goes_out_at_once_for_a_silent_client) {
    for (const char *const *version = STRINGS("v1", "v2"); *version; version++) {
        const struct front front = start("", *version);
        expect_header_for_a_silent_client(&front, *version, front.address);
    }
}

/* The listener is dual-stack, so its IPv4 clients arrive mapped. */
static void expect_the_clients_family(const char *server) {
    skip_unless_ipv6();
    for (const char *const *version = STRINGS("v1", "v2"); *version; version++) {
        const struct front front = start_between(":0", server, "", *version);
        const int port = address_port(front.address);
        expect_header_for_a_silent_client(&front, *version, format("127.0.0.7:%d", port));
        expect_header_for_a_silent_client(&front, *version, format("[::1]:%d", port));
    }
}

SystemTest(proxy_protocol, an_ipv4_server_is_told_the_clients_family_and_what_it_dialled) {
    expect_the_clients_family(LOOPBACK);
}

SystemTest(proxy_protocol, an_ipv6_server_is_told_the_clients_family_and_what_it_dialled) {
    expect_the_clients_family(LOOPBACK6);
}

SystemTest(proxy_protocol, a_unix_client_has_no_addresses_to_tell) {
    const struct front v1 = start_between(unix_address("v1"), LOOPBACK, "", "v1");
    expect_text(link_open(v1.address, &v1.server).server, "PROXY UNKNOWN\r\n");
    const struct front v2 = start_between(unix_address("v2"), LOOPBACK, "", "v2");
    expect_opening(link_open(v2.address, &v2.server).server,
                   BYTES(PROXY_V2_SIGNATURE_TEXT "\x20\0\0\0"));
}

SystemTest(proxy_protocol, a_retry_sends_one_header_and_then_the_early_bytes) {
    const struct server server = server_listen(LOOPBACK);
    const struct culvertd *daemon = culvertd_start(
        "listeners: {front: {listen: 0, to: {servers: ['%s', '%s'], send_proxy: v1}}}",
        reserve_address(), server.address);
    const char *front = culvertd_address(daemon, "front");
    const int client = client_open_with(front, BYTES("early"));
    half_close(client);
    cr_assert_str_eq(receive_to_eof(server_accept(&server)),
                     format("%searly", proxy_v1_line(socket_local_address(client), front)));
}

SystemTest(proxy_protocol, addresses_pass_from_either_version_to_the_other) {
    const char *const versions[] = {"v1", "v2"};
    for (int out = 0; out < 2; out++) {
        const struct front front = start(TRUSTING, versions[out]);
        client_open_with(front.address, header(versions[!out], CLIENT4, DIALLED4));
        expect_opening(server_accept(&front.server), header(versions[out], CLIENT4, DIALLED4));
        client_open_with(front.address, header(versions[!out], CLIENT6, DIALLED6));
        expect_opening(server_accept(&front.server), header(versions[out], CLIENT6, DIALLED6));

        json_t *listed = json_at(control_ok(front.daemon, "connections"), "connections");
        cr_assert(json_find(listed, "client", CLIENT4) && json_find(listed, "client", CLIENT6));
    }
}

static void expect_payload_alone(const struct front *front, int client) {
    half_close(client);
    cleanup_close int server = server_accept(&front->server);
    cr_assert_str_eq(receive_to_eof(server), "payload");
}

static void expect_any_split(struct bytes opening) {
    const struct front front = start(TRUSTING, "off");
    int *clients = allocate(opening.size * sizeof *clients);
    size_t sent = 0;
    for (size_t split = 0; split < opening.size; sent += split++)
        clients[split] = client_open_with(front.address, (struct bytes){opening.data, split});
    wait_until_read(front.daemon, sent);
    cr_assert(!server_has_client(&front.server));

    opening = bytes_join(opening, BYTES("payload"));
    for (size_t split = 0; split < opening.size - strlen("payload"); split++) {
        send_bytes(clients[split], opening.data + split, opening.size - split);
        expect_payload_alone(&front, clients[split]);
    }
}

SystemTest(proxy_protocol, v1_may_be_split_at_every_offset) {
    expect_any_split(header("v1", CLIENT6, DIALLED6));
}

SystemTest(proxy_protocol, v2_may_be_split_at_every_offset) {
    expect_any_split(proxy_v2_header(CLIENT4, DIALLED4, 5));
}

SystemTest(proxy_protocol, unknown_tlvs_are_skipped_up_to_the_largest_header) {
    const struct front front = start(TRUSTING, "off");
    const size_t sizes[] = {KIB, 65535 - 12 - 3};
    for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
        const struct bytes opening =
            bytes_join(proxy_v2_header(CLIENT4, DIALLED4, sizes[i]), BYTES("payload"));
        expect_payload_alone(&front, client_open_with(front.address, opening));
    }
}

SystemTest(proxy_protocol, a_header_without_addresses_leaves_the_peers_own) {
    const struct front front = start(TRUSTING, "v1");
    const struct bytes openings[] = {
        BYTES("PROXY UNKNOWN\r\npayload"),
        BYTES("PROXY UNKNOWN ffff::1 ffff::2 1 2\r\npayload"),
        BYTES(PROXY_V2_SIGNATURE_TEXT "\x20\0\0\0payload"),
        BYTES(PROXY_V2_SIGNATURE_TEXT "\x20\x11\0\x0c\1\2\3\4\5\6\7\7\0\1\0\2payload"),
    };
    for (size_t i = 0; i < ARRAY_SIZE(openings); i++) {
        const int client = client_open_with(front.address, openings[i]);
        const char *own = proxy_v1_line(socket_local_address(client), front.address);
        half_close(client);
        cr_assert_str_eq(receive_to_eof(server_accept(&front.server)), format("%spayload", own));
    }
}

DataPathTest(proxy_protocol, a_stream_may_follow_the_header_in_the_same_write) {
    const struct front front = start(TRUSTING, "v1");
    struct bytes stream = {allocate(48 * KIB), 48 * KIB};
    payload_peek(&(struct payload){.seed = 1}, stream.data, stream.size);
    const int client =
        client_open_with(front.address, bytes_join(header("v2", CLIENT4, DIALLED4), stream));
    const int server = server_accept(&front.server);
    expect_opening(server, bytes_join(header("v1", CLIENT4, DIALLED4), stream));
    payload_transfer(client, server, 2, 4 * MIB);
    if (harness_data_path().splice)
        eventually(stat_number(front.daemon, "io.spliced_bytes") > 0);
}

SystemTest(proxy_protocol, a_malformed_header_ends_that_connection_alone) {
    const struct front front = start(TRUSTING, "off");
    const int bystander = client_open_with(front.address, header("v1", CLIENT4, DIALLED4));
    const struct link link = {bystander, server_accept(&front.server)};
    const struct bytes openings[] = {
        BYTES("GET / HTTP/1.1\r\n"),
        BYTES("PROXY TCP5 192.0.2.1 192.0.2.2 1 2\r\n"),
        BYTES("PROXY TCP4 192.0.2.256 192.0.2.2 1 2\r\n"),
        BYTES("PROXY TCP4 2001:db8::1 192.0.2.2 1 2\r\n"),
        BYTES("PROXY TCP4 192.0.2.1 192.0.2.2 1 65536\r\n"),
        BYTES("PROXY TCP4 192.0.2.1 192.0.2.2 1\r\n"),
        BYTES("PROXY TCP4 192.0.2.1 192.0.2.2 1 2\npayload"),
        bytes_of_text(format("PROXY UNKNOWN %0100d", 0)), /* too long */
        BYTES(PROXY_V2_SIGNATURE_TEXT "\x31\x11\0\x0c"
                                      "123456789012"), /* version 3 */
        BYTES(PROXY_V2_SIGNATURE_TEXT "\x22\x11\0\x0c"
                                      "123456789012"), /* no such command */
        BYTES(PROXY_V2_SIGNATURE_TEXT "\x21\x21\0\x0c"
                                      "123456789012"), /* too short for IPv6 */
    };
    for (size_t i = 0; i < ARRAY_SIZE(openings); i++)
        expect_reset(client_open_with(front.address, openings[i]));
    expect_stat(front.daemon, "totals.closed.bad_proxy_header", ARRAY_SIZE(openings));
    cr_assert(!server_has_client(&front.server));
    expect_relayed(link);
}

SystemTest(proxy_protocol, a_header_that_ends_early_is_malformed) {
    const struct front front = start(TRUSTING, "off");
    const int client = client_open_with(front.address, BYTES("PROXY TCP4 192.0"));
    half_close(client);
    expect_reset(client);
    expect_stat(front.daemon, "totals.closed.bad_proxy_header", 1);
}

SystemTest(proxy_protocol, the_handshake_timeout_cuts_a_dribbled_header_and_nothing_after_one) {
    const struct front front = start(TRUSTING ", timeouts: {handshake: 1s}", "off");
    process_freeze(front.daemon->process); /* so that the header is there in time */
    const int talker = client_open_with(front.address, header("v1", CLIENT4, DIALLED4));
    culvertd_signal(front.daemon, SIGCONT);
    const struct link link = {talker, server_accept(&front.server)};

    const double started = now_seconds();
    const int silent = client_connect(front.address);
    dribble_until_reset(client_connect(front.address), proxy_v2_header(CLIENT4, DIALLED4, KIB));
    cr_assert_geq(now_seconds() - started, 0.99);
    expect_reset(silent);
    expect_stat(front.daemon, "totals.closed.handshake_timeout", 2);
    expect_relayed(link);
}

SystemTest(proxy_protocol, a_stranger_is_served_without_a_wait) {
    const struct front front = start(TRUSTING, "off");
    const int client = client_connect_from(STRANGER, front.address);
    const int server = server_accept(&front.server);
    send_text(server, "220 ready\r\n");
    expect_text(client, "220 ready\r\n");

    /* Only a whole signature at the very start counts. */
    for (const char *const *part = STRINGS("PRO", "MPT ", "PROXY UNKNOWN\r\n"); *part; part++) {
        send_text(client, *part);
        expect_text(server, *part);
    }
}

/* Sends the header in two parts, and demands that the server sees no more than the first. */
static void expect_stranger_cut(const struct front *front, struct bytes opening, size_t split) {
    const int client = client_connect_from(STRANGER, front->address);
    const int server = server_accept(&front->server);
    send_bytes(client, opening.data, split);
    expect_bytes(server, opening.data, split);
    send_bytes(client, opening.data + split, opening.size - split);
    expect_reset(client);
    expect_reset(server);
}

DataPathTest(proxy_protocol, a_stranger_that_sends_a_header_is_cut) {
    const struct front front = start(TRUSTING, "off");
    expect_stranger_cut(&front, header("v1", CLIENT4, DIALLED4), 0);
    expect_stranger_cut(&front, header("v1", CLIENT4, DIALLED4), 4);
    expect_stranger_cut(&front, proxy_v2_header(CLIENT4, DIALLED4, 0), 0);
    expect_stranger_cut(&front, proxy_v2_header(CLIENT4, DIALLED4, 8 * KIB), 11);
    expect_stat(front.daemon, "totals.closed.untrusted_proxy_header", 4);
}

SystemTest(proxy_protocol, without_accept_proxy_a_header_is_payload) {
    const struct front front = start("", "off");
    client_open_with(front.address, header("v1", CLIENT4, DIALLED4));
    expect_opening(server_accept(&front.server), header("v1", CLIENT4, DIALLED4));
}
