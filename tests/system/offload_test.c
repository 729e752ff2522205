/* Handing connections to the kernel, and the promises that hold while it has them. The cases named
 * "__offloaded" in other suites cover endings, timeouts, vanished peers, paced drains and stop. */
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/sendfile.h>

#include "support/harness.h"
#include "support/offloaded.h"
#include "support/openings.h"
#include "support/takeover.h"
#include "support/upgrades.h"
#include "support/visits.h"

#define FRONT_FILE "listeners: {front: {listen: '192.0.2.1:2000', offload: true, %s}}\n"
#define FRONT "192.0.2.1:2000"

static const struct rig *plain_rig(void) {
    return rig_create((struct rig_options){0});
}

static void expect_both_reset(struct link link) {
    expect_reset(link.client);
    expect_reset(link.server);
}

static void finish(struct link link) {
    half_close(link.client);
    expect_eof(link.server);
    half_close(link.server);
    expect_eof(link.client);
}

static void expect_totals(const struct culvertd *daemon, uint64_t in, uint64_t out) {
    expect_stat(daemon, "totals.bytes_in", offload_hand_over_bytes() + in);
    expect_stat(daemon, "totals.bytes_out", offload_hand_over_bytes() + out);
}

SystemTest(offload, a_lasting_connection_is_handed_over_and_shown_so) {
    const struct proxied proxy = offloaded_start(plain_rig(), "tuning: {}", "");
    cr_assert(json_is_null(json_at(control_ok(proxy.daemon, "stats"), "offload.problem")));
    const struct link silent = link_open(proxy.address, &proxy.server), link = proxied_link(&proxy);
    expect_forwarded(proxy.daemon, link);
    expect_stat(proxy.daemon, "offload.connections", 1);
    cr_assert(json_is_false(json_at(connection_entry(proxy.daemon, silent.client), "offloaded")));
    expect_connection(proxy.daemon, link.client, "state", "open");
    expect_connection(proxy.daemon, link.client, "server", proxy.server.address);

    half_close(link.client);
    expect_connection(proxy.daemon, link.client, "state", "half_closed");
    half_close(link.server);
    expect_stat(proxy.daemon, "totals.closed.finished", 1);
    expect_stat(proxy.daemon, "offload.connections", 0);
    expect_stat(proxy.daemon, "offload.handed_over", 1);
}

SystemTest(offload, counts_are_live_and_exact_despite_retransmissions) {
    const char *log = scratch_path("access.log");
    const struct proxied proxy =
        offloaded_start(rig_create((struct rig_options){.links = LINKS_LOSSY}),
                        format("log: {format: json, access: '%s'}", log), "");
    const struct link link = proxied_link(&proxy);
    const long before = offload_hand_over_bytes();
    payload_transfer(link.client, link.server, 1, MIB);
    expect_totals(proxy.daemon, MIB, 0);
    wait_until_read(proxy.daemon, before + MIB);

    payload_transfer(link.server, link.client, 2, 2 * MIB);
    finish(link);
    eventually(strchr(file_read(log), '\n'));
    json_t *record = json_loads(file_read(log), 0, NULL);
    cr_assert_eq(json_number_at(record, "bytes_in"), before + (long)MIB);
    cr_assert_eq(json_number_at(record, "bytes_out"), before + (long)(2 * MIB));
    cr_assert_str_eq(json_text_at(record, "client"), socket_local_address(link.client));
    cr_assert_str_eq(json_text_at(record, "reason"), "finished");
    expect_totals(proxy.daemon, MIB, 2 * MIB);
}

/* Neither end copies a byte, which makes gibibytes cheap. */
static void transfer_unread(int from, int to, uint64_t size) {
    cleanup_close int zeros = memfd_create("zeros", MFD_CLOEXEC);
    cr_assert(ftruncate(zeros, MIB) == 0 && fcntl(from, F_SETFL, O_NONBLOCK) == 0);
    static char unused[MIB];
    for (uint64_t sent = 0, received = 0; received < size;) {
        const ssize_t put = sendfile(from, zeros, &(off_t){0}, MIN(size - sent, MIB));
        sent += MAX(put, 0);
        const ssize_t got = sent > received ? recv(to, unused, sizeof unused, MSG_TRUNC) : 0;
        if (got < 0 || (got == 0 && sent > received))
            cr_assert_fail("the stream stopped after %ju bytes", (uintmax_t)received);
        received += got;
    }
    cr_assert_eq(fcntl(from, F_SETFL, 0), 0);
}

/* The daemon is stopped, so it cannot notice the wrap by looking often enough. */
SystemTest(offload, a_stream_goes_once_round_the_sequence_numbers) {
    const struct proxied proxy = offloaded_start(plain_rig(), "", "");
    const struct link link = proxied_link(&proxy);
    const uint64_t size = (1ULL << 32) + MIB;
    process_freeze(proxy.daemon->process);
    transfer_unread(link.server, link.client, size);
    culvertd_signal(proxy.daemon, SIGCONT);
    payload_transfer(link.server, link.client, 1, MIB);
    expect_totals(proxy.daemon, 0, size + MIB);
    control_ok(proxy.daemon, "kill listener=front");
    expect_both_reset(link);
}

/* Readers keep up with it, yet it always has bytes under way. */
struct stream {
    int from, to;
    struct payload sent, received;
    double received_at, longest_gap;
};

static void stream_advance(struct stream *stream) {
    static char chunk[256 * KIB];
    const size_t room = MIN(stream->received.offset + MIB - stream->sent.offset, sizeof chunk);
    payload_peek(&stream->sent, chunk, room);
    const ssize_t sent = send(stream->from, chunk, room, MSG_DONTWAIT);
    stream->sent.offset += MAX(sent, 0);

    int waiting = 0;
    ioctl(stream->to, FIONREAD, &waiting);
    const double now = now_seconds();
    stream->longest_gap = MAX(stream->longest_gap, now - stream->received_at);
    if (stream->longest_gap > PATIENCE_SECONDS)
        cr_assert_fail("a stream stalled");
    if (waiting > 0)
        stream->received_at = now;
    payload_expect(stream->to, &stream->received, waiting);
}

static void run_streams(struct stream *streams, size_t count) {
    const uint64_t goal = streams[0].received.offset + 16 * MIB;
    while (streams[0].received.offset < goal) {
        struct pollfd readers[2];
        for (size_t i = 0; i < count; i++) {
            stream_advance(&streams[i]);
            readers[i] = (struct pollfd){.fd = streams[i].to, .events = POLLIN};
        }
        if (streams[0].sent.offset >= streams[0].received.offset + MIB / 2)
            poll(readers, count, 10);
    }
}

/* The streams start just before the offer. Returns the longest gap in any of them. */
static double hand_over_amid_bulk(const struct proxied *proxy, bool up, bool down) {
    const struct link link = link_open(proxy->address, &proxy->server);
    pause_seconds(0.08);
    struct stream streams[2];
    size_t count = 0;
    if (up)
        streams[count++] =
            (struct stream){link.client, link.server, {1, 0}, {1, 0}, now_seconds(), 0};
    if (down)
        streams[count++] =
            (struct stream){link.server, link.client, {2, 0}, {2, 0}, now_seconds(), 0};
    eventually((run_streams(streams, count), is_offloaded(proxy->daemon, link.client)));
    run_streams(streams, count);

    for (size_t i = 0; i < count; i++) {
        half_close(streams[i].from);
        cr_assert_eq(payload_expect_to_end(streams[i].to, &streams[i].received), 0);
        cr_assert_eq(streams[i].received.offset, streams[i].sent.offset);
    }
    return MAX(streams[0].longest_gap, streams[count - 1].longest_gap);
}

/* A retransmission timeout or a window probe would take 200 ms in every try. Load only makes some
 * tries slow. */
static void expect_prompt_hand_over(bool up, bool down) {
    const struct proxied proxy = offloaded_start(plain_rig(), "", "");
    eventually(hand_over_amid_bulk(&proxy, up, down) < 0.19);
}

SystemTest(offload, an_upload_is_handed_over_without_a_stall) {
    expect_prompt_hand_over(true, false);
}

SystemTest(offload, a_download_is_handed_over_without_a_stall) {
    expect_prompt_hand_over(false, true);
}

SystemTest(offload, two_way_bulk_is_handed_over_without_a_stall) {
    expect_prompt_hand_over(true, true);
}

/* Each end sends more than all buffers hold before it reads much, so the daemon is never without
 * bytes, and its attempts to drain them must give way. */
SystemTest(offload, two_way_bulk_to_slow_readers_arrives_whole) {
    const struct proxied proxy = offloaded_start(plain_rig(), "", "");
    const struct link link = link_open(proxy.address, &proxy.server);
    const size_t size = 48 * MIB, piece = 256 * KIB;
    sender_start(link.client, 1, size, THEN_HALF_CLOSE);
    sender_start(link.server, 2, size, THEN_HALF_CLOSE);
    for (struct payload up = {.seed = 1}, down = {.seed = 2}; up.offset < size;
         pause_seconds(0.003)) {
        payload_expect(link.server, &up, piece);
        payload_expect(link.client, &down, piece);
    }
    expect_eof(link.server);
    expect_eof(link.client);
    expect_totals(proxy.daemon, size, size);
}

/* The daemon's own sockets have long been silent by then, and must not take the connection with
 * them. */
SystemTest(offload, an_idle_connection_outlives_many_keepalive_periods) {
    const struct rig *rig = plain_rig();
    rig_run(rig, rig->proxy, "echo 2 > /proc/sys/net/ipv4/tcp_retries2");
    const struct proxied proxy = offloaded_start(rig, "", "keepalive: 1s, timeouts: {idle: off}");
    const struct link link = proxied_link(&proxy);
    payload_transfer(link.client, link.server, 1, 8 * MIB);
    payload_transfer(link.server, link.client, 2, 8 * MIB);
    expect_silence(link.client, 7);
    expect_forwarded(proxy.daemon, link);
    finish(link);
    expect_stat(proxy.daemon, "totals.closed.finished", 1);
}

SystemTest(offload, the_ends_own_keepalive_probes_are_not_traffic) {
    const struct proxied proxy = offloaded_start(plain_rig(), "", "timeouts: {idle: 2500ms}");
    const struct link link = proxied_link(&proxy);
    setsockopt(link.client, IPPROTO_TCP, TCP_KEEPIDLE, &(int){1}, sizeof(int));
    setsockopt(link.client, IPPROTO_TCP, TCP_KEEPINTVL, &(int){1}, sizeof(int));
    cr_assert_eq(setsockopt(link.client, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int)), 0);
    expect_both_reset(link);
    expect_stat(proxy.daemon, "totals.closed.idle", 1);
    expect_totals(proxy.daemon, 0, 0);
}

SystemTest(offload, kill_resets_both_ends_whatever_they_are_doing) {
    const struct proxied proxy = offloaded_start(plain_rig(), "", "");
    const struct link idle = proxied_link(&proxy), stalled = proxied_link(&proxy),
                      busy = proxied_link(&proxy), half_closed = proxied_link(&proxy);
    payload_transfer(idle.client, idle.server, 1, MIB);
    payload_send_until_blocked(stalled.server, &(struct payload){.seed = 1});
    half_close(half_closed.client);
    expect_eof(half_closed.server);
    struct sender *upload = sender_start(busy.client, 1, SIZE_MAX, THEN_STAY);
    struct payload uploaded = {.seed = 1};
    payload_expect(busy.server, &uploaded, MIB);

    const int request = control_send(proxy.daemon, "kill listener=front");
    cr_assert_eq(payload_expect_to_end(busy.server, &uploaded), ECONNRESET);
    cr_assert_eq(sender_finish(upload), -ECONNRESET);
    cr_assert_eq(json_number_at(control_receive(request), "killed"), 4);
    expect_both_reset(idle);
    expect_reset(stalled.server);
    cr_assert_eq(payload_expect_to_end(stalled.client, &(struct payload){.seed = 1}), ECONNRESET);
    expect_reset(half_closed.client);
    expect_stat(proxy.daemon, "totals.closed.killed", 4);
    expect_stat(proxy.daemon, "offload.connections", 0);
}

/* Its last segment never arrived, so the end expects a lower number than the proxy has seen. */
SystemTest(offload, kill_reaches_an_end_that_has_missed_a_segment) {
    const struct proxied proxy = offloaded_start(plain_rig(), "", "");
    const struct link link = proxied_link(&proxy);
    netns_drop("tcp flags psh");
    send_text(link.server, "lost");
    control_ok(proxy.daemon, "kill listener=front");
    expect_both_reset(link);
}

SystemTest(offload, the_idle_filter_goes_by_forwarded_traffic) {
    const struct proxied proxy = offloaded_start(plain_rig(), "", "");
    const struct link active = proxied_link(&proxy), idle = proxied_link(&proxy);
    eventually((expect_relayed(active),
                json_number_at(control_ok(proxy.daemon, "kill idle=2s"), "killed") > 0));
    expect_both_reset(idle);
    expect_forwarded(proxy.daemon, active);
}

SystemTest(offload, a_drain_waits_for_the_connection_and_a_paced_one_ends_it) {
    const struct proxied proxy = offloaded_start(plain_rig(), "", "");
    const struct link link = proxied_link(&proxy);
    const int waiting = control_send(proxy.daemon, format("drain %s --wait", proxy.server.address));
    expect_server_state(proxy.daemon, proxy.server.address, "draining");
    expect_forwarded(proxy.daemon, link);
    cr_assert(!socket_is_readable(waiting));

    control_ok(proxy.daemon, "drain %s --over 1s", proxy.server.address);
    expect_both_reset(link);
    cr_assert_str_eq(json_text_at(control_receive(waiting), "servers.0.state"), "drained");
    expect_stat(proxy.daemon, "totals.closed.drained", 1);
}

static struct link open_and_hand_over(const struct culvertd *daemon, const struct server *server) {
    const struct link link = link_open(FRONT, server);
    offload_hand_over(daemon, link);
    return link;
}

/* Checks go to a port of their own, or the test could accept one in place of its client. */
static const char *check_of(const struct server *health) {
    return format("check: {" BRISK_CHECK ", port: %d}", address_port(health->address));
}

SystemTest(offload, on_down_close_resets_the_servers_connections) {
    const struct rig *rig = plain_rig();
    const struct server server = rig_listen(rig), health = rig_listen(rig);
    const struct culvertd *daemon = offloaded_start_daemon(
        rig, FRONT_FILE,
        format("to: {servers: ['%s'], on_down: close, %s}", server.address, check_of(&health)));
    const struct link link = open_and_hand_over(daemon, &server);
    close(health.fd);
    expect_both_reset(link);
}

SystemTest(offload, a_failover_resets_the_old_connections_first) {
    const struct rig *rig = plain_rig();
    rig_run(rig, rig->servers.end, "ip address add 198.51.100.3/25 dev back");
    netns_enter(rig->servers.end);
    const struct server first = server_listen("198.51.100.2:80"),
                        second = server_listen("198.51.100.3:80"),
                        health = server_listen("198.51.100.2:81");
    server_listen("198.51.100.3:81");
    const struct culvertd *daemon =
        offloaded_start_daemon(rig, FRONT_FILE,
                               format("to: {servers: ['%s', '%s'], balance: failover, %s}",
                                      first.address, second.address, check_of(&health)));
    const struct link old = open_and_hand_over(daemon, &first);
    close(health.fd);
    expect_server_state(daemon, first.address, "down");
    const struct link new = link_open(FRONT, &second);
    try_send(old.client, "a late write", 12);
    expect_reset(old.server);
    offload_hand_over(daemon, new);
}

SystemTest(offload, an_urgent_byte_arrives_as_one) {
    const struct proxied proxy = offloaded_start(plain_rig(), "", "");
    const struct link link = proxied_link(&proxy);
    cr_assert_eq(send(link.client, "before!", 7, MSG_OOB), 7);
    char urgent;
    eventually(recv(link.server, &urgent, 1, MSG_OOB) == 1);
    cr_assert_eq(urgent, '!');
    send_text(link.client, "after");
    expect_text(link.server, "beforeafter");
}

SystemTest(offload, proxy_headers_in_and_out_shift_the_stream) {
    const struct rig *rig = plain_rig();
    const struct server server = rig_listen(rig);
    const struct culvertd *daemon = offloaded_start_daemon(
        rig, FRONT_FILE,
        format("accept_proxy: [192.0.2.2], to: {servers: ['%s'], send_proxy: v1}", server.address));
    /* The header names the client's own socket, by which the test finds the connection. */
    const int client = client_connect(FRONT);
    send_opening(client, proxy_v2_header(socket_local_address(client), FRONT, 300));
    const struct link link = {client, server_accept(&server)};
    expect_text(link.server, proxy_v1_line(socket_local_address(client), FRONT));
    offload_hand_over(daemon, link);
    expect_forwarded(daemon, link);
    finish(link);
    expect_stat(daemon, "totals.closed.finished", 1);
}

SystemTest(offload, a_connection_that_was_routed_by_name_is_handed_over) {
    const struct rig *rig = plain_rig();
    const struct server server = rig_listen(rig);
    const struct culvertd *daemon =
        offloaded_start_daemon(rig, FRONT_FILE, format("routes: {a.test: '%s'}", server.address));
    const struct bytes hello = client_hello("a.test");
    const int client = client_open_with(FRONT, hello);
    const struct link link = {client, server_accept(&server)};
    expect_opening(link.server, hello);
    offload_hand_over(daemon, link);
    expect_forwarded(daemon, link);
    expect_connection(daemon, client, "server_name", "a.test");
}

SystemTest(offload, a_connection_counts_against_limits_until_it_ends) {
    const struct proxied proxy = offloaded_start(plain_rig(), "", "limits: {connections: 1}");
    const struct link link = proxied_link(&proxy);
    expect_turned_away(proxy.address);
    finish(link);
    expect_stat(proxy.daemon, "totals.active", 0);
    proxied_link(&proxy);
}

static struct proxied start_steered(const char *keys) {
    return proxied_start_in(plain_rig(), true, &(struct culvertd_options){.steer_takeover = true},
                            "", keys);
}

SystemTest(offload, traffic_does_not_pause_in_an_upgrade_and_is_counted) {
    const struct proxied proxy = start_steered("");
    const struct link lasting = proxied_link(&proxy), ending = proxied_link(&proxy),
                      aborted = proxied_link(&proxy);
    const int request = takeover_hold(proxy.daemon);
    payload_transfer(lasting.client, lasting.server, 1, MIB);
    payload_transfer(ending.server, ending.client, 2, 2 * MIB);
    finish(ending);
    abort_connection(aborted.client);
    expect_reset(aborted.server);
    cr_assert(json_number_at(takeover_release(proxy.daemon, request), "ok"));

    expect_stat(proxy.daemon, "totals.closed.finished", 1);
    expect_stat(proxy.daemon, "totals.closed.client_reset", 1);
    expect_totals(proxy.daemon, MIB, 2 * MIB);
    expect_stat(proxy.daemon, "offload.connections", 1);
    expect_forwarded(proxy.daemon, proxied_link(&proxy));
    expect_forwarded(proxy.daemon, lasting);
    expect_stat(proxy.daemon, "offload.handed_over", 4);
    control_ok(proxy.daemon, "kill listener=front");
    expect_both_reset(lasting);
}

SystemTest(offload, failed_upgrades_leave_the_connection_forwarded_and_timed) {
    const struct proxied proxy = start_steered("timeouts: {half_closed: 500ms}");
    const struct link link = proxied_link(&proxy);
    for (const char *const *order = STRINGS(TAKEOVER_FAIL, TAKEOVER_CRASH); *order; order++) {
        takeover_order(*order);
        control_error(proxy.daemon, "upgrade");
        expect_forwarded(proxy.daemon, link);
        expect_forwarded(proxy.daemon, proxied_link(&proxy));
    }
    culvertd_rewrite(proxy.daemon, "listeners: broken");
    control_error(proxy.daemon, "upgrade");
    expect_forwarded(proxy.daemon, link);
    half_close(link.client);
    expect_reset(link.client);
    expect_stat(proxy.daemon, "totals.closed.half_closed", 1);
}
