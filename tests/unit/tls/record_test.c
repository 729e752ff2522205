#include "tls/record.h"

#include "unit/saving.h"
#include "unit/tls/oracle.h"
#include "unit/wire/bytes.h"

#define DATA SSL3_RT_APPLICATION_DATA
#define ALERT SSL3_RT_ALERT
#define HANDSHAKE SSL3_RT_HANDSHAKE

#define SERVER13 ((struct session_choice){.is_tls13 = true, .is_server = true})
#define CLIENT13 ((struct session_choice){.is_tls13 = true})
#define SERVER12 ((struct session_choice){.is_server = true})
#define CLIENT12 ((struct session_choice){0})

static struct session session;
static struct tls_record_layer *const layer = &session.layer;
static struct buffer received, sent;
static nanos now = HOUR;

static void finish(void) {
    session_free(&session);
    session = (struct session){0};
    buffer_free(&received);
    buffer_free(&sent);
}

TestSuite(tls_record, .fini = finish);

static void start(struct session_choice choice) {
    finish();
    session_start(&session, choice);
}

static void receive(struct bytes bytes) {
    layer_open(layer, &session.aead, bytes.data, bytes.length, &received, now);
}

static void receive_padded(uint8_t type, struct bytes content, size_t padding) {
    cleanup_buffer struct buffer record = {0};
    forge_record(layer, &session.aead, type, content.data, content.length, padding, &record);
    receive(bytes_of(&record));
}

static void receive_record(uint8_t type, struct bytes content) {
    receive_padded(type, content, 0);
}

static void receive_from_peer(void) {
    cleanup_buffer struct buffer records = {0};
    ssl_take_output(session.peer, &records);
    receive(bytes_of(&records));
}

/* Leaves the records in `sent`. */
static int send_data(struct bytes data) {
    buffer_clear(&sent);
    return layer_seal(layer, &session.aead, data.data, data.length, &sent);
}

static void expect_peer_to_read(struct bytes data) {
    cleanup_buffer struct buffer read = {0};
    cr_assert_eq(send_data(data), 0);
    cr_assert_eq(ssl_open(session.peer, sent.data, sent.length, &read), SSL_ERROR_WANT_READ);
    cr_assert_eq(read.length, data.length);
    cr_assert_arr_eq(read.data, data.data, data.length);
}

static struct bytes zeros(size_t length) {
    static const uint8_t bytes[2 * TLS_CONTENT_MAX];
    return (struct bytes){bytes, length};
}

/* ---- The "Simple 1-RTT Handshake" of RFC 8448, section 3, by Martin Thomson ---- */

static const char client_secret[] =
    "9e40646ce79a7f9dc05af8889bce6552875afa0b06df0087f792ebb7c17504a5";
static const char server_secret[] =
    "a11af9f05531f856ad47116b45a950328204b4f44bfb6b3a4b4f1f3fcb631643";
static const char ticket_record[] =
    "17030300de3a6b8f90414a97d6959c3487680de5134a2b240e6cffac116e95d41d6af8f6b580dcf3d11d63c758"
    "db289a015940252f55713e061dc13e078891a38efbcf5753ad8ef170ad3c7353d16d9da773b9ca7f2b9fa1b6c0"
    "d4a3d03f75e09c30ba1e62972ac46f75f7b981be63439b2999ce13064615139891d5e4c5b406f16e3fc181a77c"
    "a475840025db2f0a77f81b5ab05b94c01346755f69232c86519d86cbeeac87aac347d143f9605d64f650db4d02"
    "3e70e952ca49fe5137121c74bc2697687e248746d6df353005f3bce18696129c8153556b3b6c6779b37bf15985"
    "684f";
/* From each side, the bytes 0 to 49 and then close_notify. */
static const char client_records[] =
    "1703030043a23f7054b62c94d0affafe8228ba55cbefacea42f914aa66bcab3f2b9819a8a5b46b395bd54a9a20"
    "441e2b62974e1f5a6292a2977014bd1e3deae63aeebb21694915e4"
    "1703030013c9872760655666b74d7ff1153efd6db6d0b0e3";
static const char server_records[] =
    "17030300432e937e11ef4ac740e538ad36005fc4a46932fc3225d05f82aa1b36e30efaf97d90e6dffc602dcb50"
    "1a59a8fcc49c4bf2e5f0a21c0047c2abf332540dd032e167c2955d"
    "1703030013b58fd67166ebf599d24720cfbe7efa7a8864a9";

/* Valid until the next call. */
static struct bytes from_hex(const char *hex) {
    static uint8_t bytes[256];
    size_t length;
    cr_assert(OPENSSL_hexstr2buf_ex(bytes, sizeof bytes, &length, hex, '\0'));
    return (struct bytes){bytes, length};
}

static void replay_rfc8448(bool is_server, const char *ours, const char *theirs) {
    struct tls_handover handover = {.version = TLS1_3_VERSION,
                                    .cipher_nid = NID_aes_128_gcm,
                                    .is_server = is_server,
                                    .records_written = is_server};
    memcpy(handover.client_secret, from_hex(client_secret).data, 32);
    memcpy(handover.server_secret, from_hex(server_secret).data, 32);
    const struct bytes ticket = from_hex(ticket_record);
    handover.last_record = ticket.data;
    handover.last_record_length = ticket.length;
    cr_assert_eq(tls_record_start(layer, &session.aead, &handover), 0);
    if (!is_server)
        receive(ticket);

    uint8_t data[50];
    for (size_t i = 0; i < sizeof data; i++)
        data[i] = (uint8_t)i;
    receive(from_hex(theirs));
    cr_assert_eq(received.length, sizeof data);
    cr_assert_arr_eq(received.data, data, sizeof data);
    cr_assert_eq(layer->input, TLS_INPUT_ENDED);

    cr_assert_eq(send_data((struct bytes){data, sizeof data}), 0);
    cr_assert_eq(layer_seal_end(layer, &session.aead, &sent), 0);
    const struct bytes expected = from_hex(ours);
    cr_assert_eq(sent.length, expected.length);
    cr_assert_arr_eq(sent.data, expected.data, expected.length);
}

Test(tls_record, is_the_client_of_rfc8448) {
    replay_rfc8448(false, client_records, server_records);
}

Test(tls_record, is_the_server_of_rfc8448) {
    replay_rfc8448(true, server_records, client_records);
}

/* ---- Against OpenSSL ---- */

Test(tls_record, agrees_with_openssl_on_seeded_scripts) {
    size_t received_length = 0;
    for (unsigned seed = 0; seed < 240; seed++) {
        uint8_t script[300] = {(uint8_t)seed}; /* which goes through every suite, in both roles */
        unsigned state = seed;
        for (size_t i = 1; i < sizeof script; i++)
            script[i] = (uint8_t)random_below(&state, 256);
        received_length += trial_run(script, sizeof script);
    }
    cr_assert_gt(received_length, 256 * KIB);
}

Test(tls_record, does_not_start_unless_the_last_record_fits) {
    start((struct session_choice){.is_tls13 = true, .is_server = true, .tickets = 2});
    struct tls_record_layer other;
    struct tls_handover wrong[] = {session.handover, session.handover, session.handover,
                                   session.handover, session.handover, session.handover};
    wrong[0].records_written--;
    wrong[1].records_written++;
    wrong[2].server_secret[0] ^= 1;
    wrong[3].last_record_length--;
    wrong[4].cipher_nid = NID_aes_128_cbc;
    wrong[5].version = TLS1_1_VERSION;
    for (size_t i = 0; i < ARRAY_SIZE(wrong); i++) {
        cr_assert_eq(tls_record_start(&other, &session.aead, &wrong[i]),
                     i < 4 ? -EBADMSG : -EPROTONOSUPPORT, "case %zu", i);
        cr_assert_eq(layer_seal(&other, &session.aead, "x", 1, &sent), -EPIPE);
    }
}

Test(tls_record, repeats_no_explicit_nonce_of_its_own_or_the_library) {
    start(SERVER12);
    uint64_t nonces[300];
    memcpy(nonces, session.last_record.data + TLS_HEADER, sizeof nonces[0]);
    for (size_t i = 1; i < ARRAY_SIZE(nonces); i++) {
        expect_peer_to_read(BYTES("x"));
        memcpy(&nonces[i], sent.data + TLS_HEADER, sizeof nonces[i]);
        cr_assert_null(memmem(nonces, i * sizeof nonces[0], &nonces[i], sizeof nonces[i]));
    }
}

Test(tls_record, keeps_to_the_max_fragment_length) {
    for (uint8_t i = 0; i < 8; i++) {
        const uint8_t code = 1 + i / 2;
        start((struct session_choice){
            .is_tls13 = i % 2, .is_server = true, .max_fragment_code = code});
        expect_peer_to_read(zeros(9000));
        cr_assert_eq(tls_record_known_length(unsigned_data(&sent), sent.length),
                     TLS_HEADER + (i % 2 ? 0 : 8) + (256U << code) + AEAD_TAG);
    }
}

/* ---- Keys ---- */

Test(tls_record, answers_requests_for_new_keys_once_before_its_next_data) {
    start(SERVER13);
    for (int i = 0; i < 3; i++) {
        SSL_key_update(session.peer,
                       i < 2 ? SSL_KEY_UPDATE_REQUESTED : SSL_KEY_UPDATE_NOT_REQUESTED);
        SSL_write(session.peer, "a", 1);
    }
    receive_from_peer();
    cr_assert_str_eq(buffer_text(&received), "aaa");
    cr_assert_not(tls_record_is_awaited(layer));

    const size_t overhead = TLS_HEADER + 1 + AEAD_TAG;
    expect_peer_to_read(BYTES("b"));
    cr_assert_eq(sent.length, overhead + 5 + overhead + 1);
    SSL_key_update(session.peer, SSL_KEY_UPDATE_NOT_REQUESTED);
    SSL_write(session.peer, "a", 1);
    receive_from_peer();
    expect_peer_to_read(BYTES("b"));
    cr_assert_eq(sent.length, overhead + 1);
}

/* OpenSSL cannot skip ahead, so the reader is another layer. */
Test(tls_record, renews_its_key_at_the_limit) {
    start(SERVER13);
    layer->write.sequence = TLS13_RECORDS_PER_KEY - 2;
    struct tls_record_layer reader = {.is_tls13 = true, .read = layer->write};
    cr_assert_eq(send_data(zeros(2 * TLS_CONTENT_MAX)), 0);
    cr_assert_eq(layer->write.sequence, 1);
    layer_open(&reader, &session.aead, sent.data, sent.length, &received, now);
    cr_assert_eq(received.length, 2 * TLS_CONTENT_MAX);
    cr_assert_not(reader.owes_reply);
}

Test(tls_record, cuts_tls12_at_the_limit) {
    start(SERVER12);
    layer->write.sequence = TLS12_RECORDS_PER_KEY - 2;
    cr_assert_eq(send_data(BYTES("x")), 0);
    cr_assert_eq(send_data(BYTES("x")), -EKEYEXPIRED);
    cr_assert_eq(layer_seal_end(layer, &session.aead, &sent), -EPIPE, "it would look complete");
}

Test(tls_record, refuses_to_renegotiate_and_carries_on) {
    for (int is_server = 0; is_server <= 1; is_server++) {
        start(is_server ? SERVER12 : CLIENT12);
        SSL_renegotiate(session.peer);
        SSL_do_handshake(session.peer);
        receive_from_peer();
        cr_assert_eq(layer->input, TLS_INPUT_OPEN);
        cr_assert(tls_record_is_awaited(layer));
        cr_assert_eq(send_data(BYTES("")), 0);
        cr_assert_not(tls_record_is_awaited(layer));
        ssl_open(session.peer, sent.data, sent.length, &received);
        cr_assert_eq(ERR_GET_REASON(ERR_peek_last_error()), SSL_R_NO_RENEGOTIATION);
        receive_record(DATA, BYTES("more"));
        cr_assert_str_eq(buffer_text(&received), "more");
    }
}

/* ---- Endings ---- */

Test(tls_record, ends_as_the_rfcs_say) {
    enum {
        OPEN,
        ENDED,
        ABORTED,
        REFUSED
    };
    const struct {
        struct session_choice choice;
        struct {
            uint8_t type;
            struct bytes content;
            size_t padding;
        } records[3];
        uint8_t input, alert;
    } cases[] = {
        {SERVER13, {{DATA, zeros(0), TLS_CONTENT_MAX}}, OPEN, 0},
        {SERVER13, {{DATA, zeros(1), TLS_CONTENT_MAX}}, REFUSED, SSL_AD_RECORD_OVERFLOW},
        {SERVER13, {{DATA, zeros(TLS_CONTENT_MAX + 1), 0}}, REFUSED, SSL_AD_RECORD_OVERFLOW},
        {SERVER12, {{DATA, zeros(TLS_CONTENT_MAX + 1), 0}}, REFUSED, SSL_AD_RECORD_OVERFLOW},
        {SERVER13, {{0, zeros(9), 0}}, REFUSED, SSL_AD_UNEXPECTED_MESSAGE},
        {SERVER13, {{20, BYTES("\1"), 0}}, REFUSED, SSL_AD_UNEXPECTED_MESSAGE},
        {SERVER12, {{20, BYTES("\1"), 0}}, REFUSED, SSL_AD_UNEXPECTED_MESSAGE},
        {SERVER12, {{24, BYTES("\1\0\0"), 0}}, REFUSED, SSL_AD_UNEXPECTED_MESSAGE},

        {SERVER13, {{ALERT, BYTES("\2\0"), 3}}, ENDED, 0},
        {SERVER12, {{ALERT, BYTES("\1\0"), 0}}, ENDED, 0},
        {SERVER12, {{ALERT, BYTES("\2\0"), 0}}, ABORTED, 0},
        {SERVER13, {{ALERT, BYTES("\1\x5a"), 0}}, OPEN, 0},
        {SERVER13, {{ALERT, BYTES("\1\x70"), 0}}, ABORTED, SSL_AD_UNRECOGNIZED_NAME},
        {SERVER12, {{ALERT, BYTES("\1\x70"), 0}}, OPEN, 0},
        {SERVER13, {{ALERT, BYTES(""), 0}}, REFUSED, SSL_AD_UNEXPECTED_MESSAGE},
        {SERVER13, {{ALERT, BYTES("\1"), 0}}, REFUSED, SSL_AD_DECODE_ERROR},
        {SERVER13, {{ALERT, BYTES("\1\x5a\1\0"), 0}}, REFUSED, SSL_AD_DECODE_ERROR},

        {SERVER13, {{HANDSHAKE, BYTES(""), 5}}, REFUSED, SSL_AD_UNEXPECTED_MESSAGE},
        {SERVER13, {{HANDSHAKE, BYTES("\x18\0\0\1\2"), 0}}, REFUSED, SSL_AD_ILLEGAL_PARAMETER},
        {SERVER13, {{HANDSHAKE, BYTES("\x18\0\0\0"), 0}}, REFUSED, SSL_AD_DECODE_ERROR},
        {SERVER13, {{HANDSHAKE, BYTES("\x18\0\0\2\0\0"), 0}}, REFUSED, SSL_AD_DECODE_ERROR},
        {SERVER13, {{HANDSHAKE, BYTES("\x18\0\0\1\0\x18"), 0}}, REFUSED, SSL_AD_UNEXPECTED_MESSAGE},
        {SERVER13,
         {{HANDSHAKE, BYTES("\x18\0"), 0}, {DATA, BYTES("x"), 0}},
         REFUSED,
         SSL_AD_UNEXPECTED_MESSAGE},
        {SERVER13,
         {{HANDSHAKE, BYTES("\x18\0"), 0}, {ALERT, BYTES("\1\0"), 0}},
         REFUSED,
         SSL_AD_UNEXPECTED_MESSAGE},
        {CLIENT13,
         {{HANDSHAKE, BYTES("\x18\0\0\1\0\4\0\0\1t"), 0}},
         REFUSED,
         SSL_AD_UNEXPECTED_MESSAGE},
        {SERVER13, {{HANDSHAKE, BYTES("\1\0\0\0"), 0}}, REFUSED, SSL_AD_UNEXPECTED_MESSAGE},
        {SERVER13, {{HANDSHAKE, BYTES("\4\0\0\1t"), 0}}, REFUSED, SSL_AD_UNEXPECTED_MESSAGE},
        {CLIENT13, {{HANDSHAKE, BYTES("\x0d\0\0\1r"), 0}}, REFUSED, SSL_AD_UNEXPECTED_MESSAGE},
        {CLIENT13,
         {{HANDSHAKE, BYTES("\4\0\0\1t\4\0\0\3t"), 0}, {HANDSHAKE, BYTES("tt\x18\0\0\1\0"), 0}},
         OPEN,
         0},
        {SERVER12, {{HANDSHAKE, BYTES("\x18\0\0\1\0"), 0}}, REFUSED, SSL_AD_UNEXPECTED_MESSAGE},
        {SERVER12, {{HANDSHAKE, BYTES("\0\0\0\0"), 0}}, REFUSED, SSL_AD_UNEXPECTED_MESSAGE},
        {CLIENT12, {{HANDSHAKE, BYTES("\0\0\0\1x"), 0}}, REFUSED, SSL_AD_DECODE_ERROR},
        {SERVER12, {{HANDSHAKE, BYTES("\1\0\0\2h"), 0}}, OPEN, 0},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        start(cases[i].choice);
        receive_record(DATA, BYTES("before "));
        for (size_t j = 0; cases[i].records[j].content.data; j++)
            receive_padded(cases[i].records[j].type, cases[i].records[j].content,
                           cases[i].records[j].padding);
        receive_record(DATA, BYTES("after"));
        cr_assert_eq(layer->input, cases[i].input, "case %zu", i);
        cr_assert_eq(layer->alert, cases[i].alert, "case %zu", i);
        cr_assert_str_eq(received.data, cases[i].input == OPEN ? "before after" : "before ");
        cr_assert_eq(send_data(BYTES("x")), cases[i].input <= ENDED ? 0 : -EPIPE, "case %zu", i);
    }
}

Test(tls_record, takes_close_notify_as_a_half_close) {
    start(SERVER13);
    SSL_key_update(session.peer, SSL_KEY_UPDATE_REQUESTED);
    SSL_do_handshake(session.peer);
    SSL_shutdown(session.peer);
    receive_from_peer();
    cr_assert_eq(layer->input, TLS_INPUT_ENDED);
    const struct tls_keys before = layer->write;
    expect_peer_to_read(BYTES("the reply"));
    cr_assert_arr_neq(layer->write.key, before.key, sizeof before.key);

    cr_assert_eq(layer_seal_end(layer, &session.aead, &sent), 0);
    cr_assert_eq(layer_seal_end(layer, &session.aead, &sent), -EPIPE);
    cr_assert_eq(send_data(BYTES("x")), -EPIPE);
}

Test(tls_record, refuses_a_bad_header_without_waiting_for_more) {
    const struct {
        struct session_choice choice;
        struct bytes header;
        uint8_t alert;
    } cases[] = {
        {SERVER13, BYTES("GET /"), SSL_AD_UNEXPECTED_MESSAGE},
        {SERVER13, BYTES("\x15\3\3\0\2"), SSL_AD_UNEXPECTED_MESSAGE},
        {SERVER13, BYTES("\x17\3\3\xff\xff"), SSL_AD_RECORD_OVERFLOW},
        {SERVER13, BYTES("\x17\3\3\0\x0f"), SSL_AD_BAD_RECORD_MAC},
        {SERVER12, BYTES("\x15\3\3\0\2"), SSL_AD_BAD_RECORD_MAC},
        {SERVER12, BYTES("\x17\3\1\1\0"), SSL_AD_PROTOCOL_VERSION},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        start(cases[i].choice);
        receive(cases[i].header);
        cr_assert_eq(layer->input, TLS_INPUT_REFUSED, "case %zu", i);
        cr_assert_eq(layer->alert, cases[i].alert, "case %zu", i);
    }
}

Test(tls_record, refuses_a_replayed_record_and_delivers_those_before) {
    for (int is_tls13 = 0; is_tls13 <= 1; is_tls13++) {
        start(is_tls13 ? SERVER13 : SERVER12);
        for (int copy = 0; copy < 2; copy++)
            forge_record(layer, &session.aead, DATA, "once", 4, 0, &sent);
        receive(bytes_of(&sent));
        cr_assert_str_eq(buffer_text(&received), "once");
        cr_assert_eq(layer->alert, SSL_AD_BAD_RECORD_MAC);
        cr_assert_eq(ERR_peek_error(), 0);
    }
}

Test(tls_record, knows_when_a_fin_would_be_a_cut) {
    start(SERVER13);
    forge_record(layer, &session.aead, DATA, "data", 4, 0, &sent);
    for (size_t i = 0; i < sent.length; i++) {
        cr_assert_eq(tls_record_is_midway(layer), i > 0);
        receive((struct bytes){unsigned_data(&sent) + i, 1});
    }
    cr_assert_not(tls_record_is_midway(layer));
    cr_assert_null(layer->partial);
    receive_record(HANDSHAKE, BYTES("\x18"));
    cr_assert(tls_record_is_midway(layer));

    start(SERVER12);
    receive_record(HANDSHAKE, BYTES("\1"));
    receive_record(ALERT, BYTES("\1\0"));
    cr_assert_not(tls_record_is_midway(layer), "close_notify has ended the stream");
}

Test(tls_record, limits_records_without_data_by_rate) {
    start(SERVER13);
    for (int hour = 0; hour < 2 * TLS_DATALESS_PER_SECOND; hour++, now += HOUR)
        receive_record(HANDSHAKE, BYTES("\x18\0\0\1\1"));
    for (int i = 0; i < 2 * TLS_DATALESS_PER_SECOND; i++) {
        receive_record(HANDSHAKE, BYTES("\x18\0\0\1\1"));
        receive_record(DATA, BYTES("x"));
    }
    for (int i = 0; i < TLS_DATALESS_PER_SECOND; i++)
        receive_record(DATA, BYTES(""));
    cr_assert_eq(layer->input, TLS_INPUT_OPEN);
    receive_record(DATA, BYTES(""));
    cr_assert_eq(layer->input, TLS_INPUT_REFUSED);
}

/* ---- The upgrade state ---- */

Test(tls_record, gives_a_rehearsal_no_key_and_no_byte_of_the_stream) {
    start(SERVER13);
    receive(BYTES("\x17\3\3\1\0the stream"));
    const struct bytes hidden[] = {{layer->read.secret, 32}, {layer->write.secret, 32},
                                   {layer->read.key, 16},    {layer->write.key, 16},
                                   {layer->write.iv, 12},    BYTES("the stream")};
    for (int is_rehearsal = 0; is_rehearsal <= 1; is_rehearsal++) {
        struct state_writer writer = {.fd = -1, .is_rehearsal = is_rehearsal};
        tls_record_save(layer, &writer, 1);
        const struct state_record state = written_by(&writer);
        for (size_t i = 0; i < ARRAY_SIZE(hidden); i++)
            cr_assert_eq(!memmem(state.data, state.length, hidden[i].data, hidden[i].length),
                         is_rehearsal);
        struct tls_record_layer restored;
        cr_assert_eq(tls_record_restore(&restored, state_find(state, 1)), 0);
        tls_record_free(&restored);
        state_writer_free(&writer);
    }
}

Test(tls_record, restores_no_state_that_lacks_a_key_or_its_count) {
    start(SERVER13);
    struct state_writer writer = {.fd = -1};
    tls_record_save(layer, &writer, 1);
    const struct state_record state = state_find(written_by(&writer), 1);
    for (uint8_t keys = 1; keys <= 2; keys++) {
        for (uint8_t tag = 1; tag <= 4; tag++) {
            const char *field = state_find(state_find(state, keys), tag).data;
            char *stored_tag = writer.out.data + (field - writer.out.data) - 2;
            *stored_tag = 99;
            struct tls_record_layer restored;
            cr_assert_eq(tls_record_restore(&restored, state), -EBADMSG);
            *stored_tag = (char)tag;
        }
    }
    state_writer_free(&writer);
}
