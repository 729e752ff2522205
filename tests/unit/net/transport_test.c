/* Toy transports under a channel and a pump. */
#include <errno.h>
#include <stdio.h>

#include "net/pump.h"
#include "unit/fixtures.h"
#include "unit/simulation.h"

static struct buffer_pool buffers;
static struct pump pump;
static struct duplex duplex;
static int peers[2];
static struct pump_result failure;

static void report(const struct pump_result *results, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (results[i].error < 0)
            failure = results[i];
    pump_wake(&pump, &duplex);
}

static void on_events(enum side side, uint32_t events) {
    channel_note_events(&duplex.channels[side], events);
    pump_wake(&pump, &duplex);
}

static void on_client_events(struct watch *watch, uint32_t events) {
    (void)watch;
    on_events(CLIENT, events);
}

static void on_server_events(struct watch *watch, uint32_t events) {
    (void)watch;
    on_events(SERVER, events);
}

static void set_up(void) {
    simulation_start();
    buffer_pool_init(&buffers, simulated_loop, 4);
    cr_assert_eq(pump_init(&pump, &buffers, report), 0);
    pump.may_splice = true;
    for (enum side side = CLIENT; side <= SERVER; side++) {
        const struct pair pair = unix_pair();
        peers[side] = pair.far;
        duplex.channels[side] = (struct channel){.fd = pair.near, .is_unix = true};
        duplex.flows[side] =
            (struct flow){.allowance = FLOW_UNLIMITED, .source = side, .target = !side};
        cr_assert_eq(channel_watch(&duplex.channels[side], simulated_loop,
                                   side == CLIENT ? on_client_events : on_server_events),
                     0);
    }
}

TestSuite(transport, .init = set_up);

static void use(enum side side, const struct transport_type *type) {
    static struct transport transports[2];
    transports[side].type = type;
    duplex.channels[side].transport = &transports[side];
}

static int flip_case(struct channel *channel, struct transfer *transfer) {
    (void)channel;
    for (size_t i = 0; i < transfer->length; i++)
        transfer->data[i] ^= 'a' ^ 'A';
    return 0;
}

static int strip_brackets(struct channel *channel, struct transfer *transfer) {
    (void)channel;
    if (transfer->data[0] != '[')
        return -EPROTO;
    transfer->data++;
    transfer->length -= 2;
    return 0;
}

static int add_brackets(struct channel *channel, struct transfer *transfer) {
    (void)channel;
    static char frame[16];
    if (transfer->length + 2 >= sizeof frame)
        return -EPROTO;
    transfer->length = (size_t)sprintf(frame, "[%.*s]", (int)transfer->length, transfer->data);
    transfer->data = frame;
    return 0;
}

static const struct transport_type flipping = {.decode = flip_case, .encode = flip_case};
static const struct transport_type framing = {.decode = strip_brackets, .encode = add_brackets};

static void send_from(enum side side, const char *text) {
    put_text(peers[side], text);
    turn();
}

Test(transport, it_decodes_what_is_read_and_encodes_what_is_written) {
    use(CLIENT, &framing);
    send_from(CLIENT, "[]");
    send_from(CLIENT, "[ping]");
    expect_text(peers[SERVER], "ping");
    send_from(SERVER, "pong");
    expect_text(peers[CLIENT], "[pong]");
    cr_expect_eq(failure.error, 0);
}

Test(transport, a_refusal_in_either_direction_is_reported_with_its_channel) {
    use(CLIENT, &framing);
    for (enum side side = CLIENT; side <= SERVER; side++) {
        failure.error = 0;
        send_from(side, "unframed, and too long for a frame");
        cr_expect(failure.error == -EPROTO && failure.failed == &duplex.channels[CLIENT]);
        cr_expect(failure.flow == &duplex.flows[side] && duplex.channels[!side].bytes_written == 0);
    }
}

/* The reader lags, so that the target has output, which must not be encoded a second time. */
static void stream_from(enum side side) {
    for (size_t sent = 0, received = 0; received < 4 * MIB; stream_receive(peers[!side], &received))
        for (int i = 0; i < 4; i++) {
            stream_send(peers[side], &sent, 4 * MIB);
            turn();
        }
}

Test(transport, bulk_streams_pass_intact_through_one_on_each_side) {
    use(CLIENT, &flipping);
    use(SERVER, &flipping);
    stream_from(CLIENT);
    stream_from(SERVER);
    cr_expect_eq(pump.counts[PUMP_COPIED_BYTES], 8 * MIB);
}

static int pass_on(struct channel *channel, struct transfer *transfer) {
    (void)channel, (void)transfer;
    return 0;
}

Test(transport, neither_direction_is_spliced_until_it_is_gone) {
    use(CLIENT, &(const struct transport_type){.decode = pass_on});
    stream_from(CLIENT);
    stream_from(SERVER);
    cr_expect_eq(pump.counts[PUMP_SPLICED_BYTES], 0);
    duplex.channels[CLIENT].transport = NULL;
    stream_from(CLIENT);
    cr_expect_gt(pump.counts[PUMP_SPLICED_BYTES], 0);
}
