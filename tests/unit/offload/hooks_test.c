/* The kernel runs the real ingress program on crafted packets. Nothing is attached or sent. */
#include <arpa/inet.h>
#include <bpf/bpf.h>
#include <criterion/criterion.h>
#include <linux/pkt_cls.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>

#include "base/capabilities.h"
#include "offload/program.h"
#include "offload/table.h"
#include "unit/offload/packets.h"

#define CLIENT_AT 0xfffffff0U /* each stream's next number; the client's is about to wrap */
#define SERVER_AT 5000U
#define TO_SERVER 70000U /* the offsets */
#define TO_CLIENT 0x80000123U

static struct program program;
static struct offload_table table;
static struct offload_record *record;
static struct leg *client, *server;
static struct frame output;

static void set_up(void) {
    cleanup_buffer struct buffer errors = {0};
    if (capabilities_missing_for_bpf() || unshare(CLONE_NEWNET) < 0)
        cr_skip_test("needs root");
    table.parameters = table_parameters(16, 1);
    const int result = program_load(&program, &table.parameters, NULL, &errors);
    if (result == -EOPNOTSUPP)
        cr_skip_test("%s", buffer_text(&errors));
    cr_assert_eq(result, 0, "%s", buffer_text(&errors));
    memcpy(table.maps, program.maps, sizeof table.maps);
    cr_assert_eq(table_open(&table), 0);
}

TestSuite(offload_hooks, .init = set_up);

static struct leg make_leg(bool is_v6, int number, uint32_t sent, uint32_t acked) {
    struct leg leg = {
        .key = {.local_port = htons(1000 + number), .remote_port = htons(50000 + number)},
        .route = {.ifindex = 1,
                  .ethernet = {2, 0, 0, 0, 0, number, 2, 0, 0, 0, 1, number},
                  .flow = is_v6 ? htonl(0x60000000) : 0,
                  .hop_limit = 64},
        .peer_scale = 7,
        .own_scale = 7,
        .ack = acked,
        .ack_at_switch = acked,
        .own_sent = acked,
        .sent = sent,
        .own_ack = sent,
        .window = 64000,
        .own_window = 64000,
        .mss = 1448,
        .own_packets = OWN_PACKETS_NEEDED,
        .was_heard = true,
    };
    inet_pton(AF_INET6, is_v6 ? "2001:db8::1" : "::ffff:192.0.2.1", leg.key.local);
    inet_pton(AF_INET6, is_v6 ? "2001:db8:7::2" : "::ffff:198.51.100.2", leg.key.remote);
    leg.key.remote[3] += htonl(number);
    return leg;
}

/* A connection with nothing under way. */
static void add_connection(bool is_v6, enum record_state state) {
    static struct task news;
    struct offload_record offer = {.has_timestamps = true,
                                   .hold_timeout = HOUR,
                                   .legs = {make_leg(is_v6, 0, CLIENT_AT, SERVER_AT + TO_CLIENT),
                                            make_leg(is_v6, 1, SERVER_AT, CLIENT_AT + TO_SERVER)}};
    offer.legs[0].count_offset = TO_SERVER;
    offer.legs[1].count_offset = TO_CLIENT;
    const int slot = table_add(&table, &offer, (struct record_owner){.news = &news}, clock_now());
    cr_assert_geq(slot, 0);
    record = &table.records[slot];
    client = &record->legs[0];
    server = &record->legs[1];
    record->state = state;
    client->sequence_offset = state == RECORD_OFFERED ? 0 : TO_SERVER;
    server->sequence_offset = state == RECORD_OFFERED ? 0 : TO_CLIENT;
}

static int run_frame(struct frame frame) {
    struct bpf_test_run_opts run = {.sz = sizeof run,
                                    .data_in = frame.bytes,
                                    .data_size_in = frame.length,
                                    .data_out = output.bytes,
                                    .data_size_out = sizeof output.bytes};
    if (bpf_prog_test_run_opts(program.hooks[HOOK_INGRESS], &run) < 0)
        cr_assert_fail("cannot run the program: %s", strerror(errno));
    output.length = run.data_size_out;
    return (int)run.retval;
}

static int run(struct tcp_packet packet) {
    return run_frame(tcp_frame(&packet));
}

/* Both peers' next packets, with `advance` bytes under way before them. */
static struct tcp_packet from_client(uint8_t flags, uint32_t advance, size_t payload) {
    return (struct tcp_packet){client, false, CLIENT_AT + advance, SERVER_AT + TO_CLIENT,
                               flags,  500,   .payload = payload};
}

static struct tcp_packet from_server(uint8_t flags, uint32_t acked) {
    return (struct tcp_packet){server, false,        SERVER_AT, CLIENT_AT + TO_SERVER + acked,
                               flags,  .window = 500};
}

/* A checksum of zero has two spellings, so it is checked apart. */
static bool output_is(struct tcp_packet packet) {
    packet.is_outgoing = true;
    struct frame expected = tcp_frame(&packet);
    const size_t checksum_at = frame_transport_at(&expected) + 16;
    memcpy(expected.bytes + checksum_at, output.bytes + checksum_at, 2);
    return frame_has_right_checksums(&output) && output.length == expected.length &&
           memcmp(output.bytes, expected.bytes, expected.length) == 0;
}

Test(offload_hooks, every_number_is_translated_in_any_order_of_options) {
    static const char *const orders[] = {"",   "NNT", "NNTNNS", "NNS",  "T",
                                         "NT", "ST",  "NSNT",   "UNTS", "NNSNNT"};
    srand48(1);
    for (int is_v6 = 0; is_v6 <= 1; is_v6++) {
        add_connection(is_v6, RECORD_FINISHED);
        for (int round = 0; round < 3000; round++) {
            struct leg *from = &record->legs[round % 2], *to = &record->legs[!(round % 2)];
            from->sequence_offset = mrand48();
            from->timestamp_offset = mrand48();
            from->peer_scale = lrand48() % 15;
            to->own_scale = lrand48() % 15;
            struct tcp_packet packet = {from,
                                        false,
                                        mrand48(),
                                        mrand48(),
                                        ACK | (lrand48() & 0xc9),
                                        lrand48(),
                                        lrand48() % 1400,
                                        lrand48() % 4,
                                        orders[lrand48() % ARRAY_SIZE(orders)],
                                        mrand48(),
                                        mrand48(),
                                        .edge_count = 2 + 2 * (lrand48() % 2)};
            for (size_t i = 0; i < packet.edge_count; i++)
                packet.edges[i] = mrand48();
            const int verdict = run(packet);

            packet.leg = to;
            packet.sequence += from->sequence_offset;
            packet.ack -= to->sequence_offset;
            packet.timestamp += from->timestamp_offset;
            packet.echo -= to->timestamp_offset;
            const uint32_t window = (uint32_t)packet.window << from->peer_scale >> to->own_scale;
            packet.window = MIN(window, UINT16_MAX);
            for (size_t i = 0; i < packet.edge_count; i++)
                packet.edges[i] -= to->sequence_offset;
            if (verdict != TC_ACT_REDIRECT || !output_is(packet))
                cr_assert_fail("round %d, with options \"%s\"", round, packet.options);
        }
    }
}

Test(offload_hooks, a_damaged_packet_stays_damaged) {
    add_connection(false, RECORD_FORWARDED);
    const struct tcp_packet packet = from_client(ACK, 0, 100);
    struct frame frame = tcp_frame(&packet);
    frame.bytes[frame.length - 1] ^= 1;
    cr_assert_eq(run_frame(frame), TC_ACT_REDIRECT);
    cr_assert_not(frame_has_right_checksums(&output));
}

Test(offload_hooks, malformed_options_and_lengths_are_dropped) {
    add_connection(false, RECORD_FORWARDED);
    const struct tcp_packet packet = from_client(ACK, 0, 4);
    const struct frame good = tcp_frame(&packet);
    const size_t at = frame_transport_at(&good);
    const size_t changes[][2] = {{at + 12, 0x40}, {at + 12, 0xf0}, {at + 23, 0},
                                 {at + 23, 9},    {at + 23, 11},   {16, 1}};
    for (size_t i = 0; i < ARRAY_SIZE(changes); i++) {
        struct frame frame = good;
        frame.bytes[changes[i][0]] = changes[i][1];
        cr_assert_eq(run_frame(frame), TC_ACT_SHOT, "change %zu", i);
    }
}

Test(offload_hooks, other_traffic_is_left_alone) {
    add_connection(false, RECORD_FORWARDED);
    const struct tcp_packet packet = from_client(ACK, 0, 10);
    const struct frame good = tcp_frame(&packet);
    /* Another host's MAC, IP options, a fragment, UDP, another address, another port. */
    const size_t changes[][2] = {{5, 4}, {14, 0x46}, {20, 0x20}, {23, 17}, {29, 99}, {35, 99}};
    for (size_t i = 0; i < ARRAY_SIZE(changes); i++) {
        struct frame frame = good;
        frame.bytes[changes[i][0]] = changes[i][1];
        cr_assert_eq(run_frame(frame), TC_ACT_UNSPEC, "change %zu", i);
        cr_assert_arr_eq(output.bytes, frame.bytes, frame.length);
    }
}

Test(offload_hooks, the_switch_waits_until_all_that_we_took_is_acknowledged) {
    add_connection(true, RECORD_OFFERED);
    client->sent += 100;
    cr_assert_eq(run(from_server(ACK, 0)), TC_ACT_UNSPEC, "it is still in the daemon");
    server->own_sent += 100;
    cr_assert_eq(run(from_server(ACK, 99)), TC_ACT_UNSPEC, "a byte is under way");
    cr_assert_eq(run(from_server(ACK, 101)), TC_ACT_UNSPEC, "it acknowledges what was never sent");
    cr_assert_eq(record->state, RECORD_OFFERED);

    client->own_timestamp = 777;
    struct tcp_packet last = from_server(ACK, 100);
    last.timestamp = 5;
    cr_assert_eq(run(last), TC_ACT_REDIRECT);
    cr_assert_eq(record->state, RECORD_FORWARDED);
    cr_assert(output_is((struct tcp_packet){client, true, SERVER_AT + TO_CLIENT, CLIENT_AT + 100,
                                            ACK, 500, .timestamp = 777}));
}

Test(offload_hooks, a_fin_or_an_unknown_option_declines_the_offer) {
    add_connection(false, RECORD_OFFERED);
    cr_assert_eq(run(from_client(ACK | FIN, 0, 0)), TC_ACT_UNSPEC);
    cr_assert_eq(record->state, RECORD_DECLINED);

    add_connection(false, RECORD_OFFERED);
    struct tcp_packet packet = from_client(ACK, 0, 0);
    packet.options = "NNTU";
    cr_assert_eq(run(packet), TC_ACT_UNSPEC);
    cr_assert_eq(record->state, RECORD_DECLINED);
    cr_assert_eq(record->kept_for, KEPT_OPTIONS);
}

Test(offload_hooks, only_plausible_acks_count_and_they_count_past_the_wrap) {
    add_connection(false, RECORD_FORWARDED);
    server->ack = server->ack_at_switch = UINT32_MAX - 9;
    client->sequence_offset = UINT32_MAX - 9 - CLIENT_AT;
    run(from_client(ACK, 0, 1000));
    struct tcp_packet ack = from_server(ACK, 0);
    ack.ack = 991;
    cr_assert_eq(run(ack), TC_ACT_REDIRECT);
    cr_assert_eq(server->ack, server->ack_at_switch);
    ack.ack = 990;
    run(ack);
    cr_assert_eq(server->ack - server->ack_at_switch, 1000);
}

Test(offload_hooks, it_finishes_when_both_fins_are_acknowledged_and_still_forwards_repeats) {
    add_connection(false, RECORD_FORWARDED);
    run(from_client(ACK | FIN, 0, 10));
    run(from_server(ACK | FIN, 11));
    cr_assert_eq(record->state, RECORD_FORWARDED);
    struct tcp_packet last = from_client(ACK, 11, 0);
    last.ack++;
    run(last);
    cr_assert_eq(record->state, RECORD_FINISHED);
    cr_assert_eq(run(from_server(ACK | FIN, 11)), TC_ACT_REDIRECT);

    cr_assert_eq(run(from_client(SYN, 9999, 0)), TC_ACT_UNSPEC, "the port is used again");
    cr_assert_eq(run(from_client(ACK, 10000, 0)), TC_ACT_UNSPEC);
}

Test(offload_hooks, only_a_reset_with_the_right_number_cuts_it) {
    add_connection(false, RECORD_FORWARDED);
    cr_assert_eq(run(from_client(RST, 1, 0)), TC_ACT_REDIRECT);
    cr_assert_eq(record->state, RECORD_FORWARDED);
    cr_assert_eq(run(from_client(RST, 0, 0)), TC_ACT_REDIRECT);
    cr_assert_eq(record->state, RECORD_CUT);
    cr_assert_eq(record->reset_by, 1);

    cr_assert_eq(run(from_server(ACK, 0)), TC_ACT_REDIRECT);
    cr_assert(output_is(
        (struct tcp_packet){server, true, CLIENT_AT + TO_SERVER, SERVER_AT, RST, .window = 500}));
}

Test(offload_hooks, a_syn_gets_an_ack_and_never_reaches_the_other_peer) {
    for (int is_v6 = 0; is_v6 <= 1; is_v6++) {
        add_connection(is_v6, RECORD_FORWARDED);
        cr_assert_eq(run(from_client(SYN, 123456, 0)), TC_ACT_REDIRECT);
        cr_assert(output_is((struct tcp_packet){client, true, SERVER_AT + TO_CLIENT, CLIENT_AT, ACK,
                                                .window = 500}));
    }
}

static void expect_too_big_to_client(uint32_t mtu, uint32_t sequence) {
    const size_t at = frame_transport_at(&output), quoted_tcp = 2 * at - 14 + 8;
    const bool is_v6 = client->key.local[0] != 0;
    const size_t address_size = is_v6 ? 16 : 4;
    cr_assert(frame_has_right_checksums(&output));
    cr_assert_arr_eq(output.bytes, client->route.ethernet, 12);
    cr_assert_arr_eq(output.bytes + at - address_size, &client->key.remote[is_v6 ? 0 : 3],
                     address_size);
    cr_assert_eq(frame_number(&output, at, 2), is_v6 ? 0x0200 : 0x0304);
    cr_assert_eq(frame_number(&output, at + 4, 4), mtu);
    cr_assert_eq(frame_number(&output, quoted_tcp, 4), 50000U << 16 | 1000);
    cr_assert_eq(frame_number(&output, quoted_tcp + 4, 4), sequence);
}

Test(offload_hooks, a_segment_that_our_link_cannot_take_gets_too_big) {
    cleanup_close int fd = socket(AF_INET, SOCK_DGRAM, 0);
    cr_assert_eq(ioctl(fd, SIOCSIFMTU, &(struct ifreq){.ifr_name = "lo", .ifr_mtu = 1400}), 0);
    for (int is_v6 = 0; is_v6 <= 1; is_v6++) {
        add_connection(is_v6, RECORD_FORWARDED);
        const size_t fits = 1400 - (is_v6 ? 72 : 52);
        run(from_client(ACK, 0, fits));
        cr_assert_eq(output.length, 14 + 1400);
        cr_assert_eq(run(from_client(ACK, 0, fits + 1)), TC_ACT_REDIRECT);
        expect_too_big_to_client(1400, CLIENT_AT);
    }
}

Test(offload_hooks, a_routers_too_big_reaches_the_sender_if_the_segment_is_under_way) {
    for (int is_v6 = 0; is_v6 <= 1; is_v6++) {
        add_connection(is_v6, RECORD_FORWARDED);
        run(from_client(ACK, 0, 1000));
        struct tcp_packet forwarded = {server, true, .sequence = CLIENT_AT + TO_SERVER + 20};
        cr_assert_eq(run_frame(too_big_frame(&forwarded, 1300)), TC_ACT_REDIRECT);
        expect_too_big_to_client(1300, CLIENT_AT + 20);
        forwarded.sequence += 1000;
        cr_assert_eq(run_frame(too_big_frame(&forwarded, 1300)), TC_ACT_SHOT);
    }
}
