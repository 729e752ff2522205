#include "wire/proxy.h"

#include "unit/wire/bytes.h"

#define V2 "\r\n\r\n\0\r\nQUIT\n"
#define BLOCK4 "\x0a\x00\x00\x01\xc0\xa8\x00\x02\x04\xd2\x01\xbb"
#define BLOCK6                                                                                     \
    "\x20\x01\x0d\xb8\0\0\0\0\0\0\0\0\0\0\0\x01"                                                   \
    "\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\x01"                                                           \
    "\x04\xd2\x01\xbb"
#define FULL6 "ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff"

/* What HAProxy 2.6 sends with "send-proxy-v2 proxy-v2-options crc32c". */
#define CHECKSUMMED                                                                                \
    V2 "\x21\x11\x00\x13\x7f\x00\x00\x01\x7f\x00\x00\x01\x90\xd4\x87\x9f"                          \
       "\x03\x00\x04\x8a\x20\x7f\xfd"

typedef size_t encoder(const struct proxy_header *header, uint8_t out[static PROXY_ENCODE_MAX]);

static enum wire_result parse(struct bytes bytes, struct proxy_header *header, size_t *used) {
    cleanup_free uint8_t *copy = bytes_copy(bytes);
    return proxy_parse(copy, bytes.length, header, used);
}

static enum wire_result verdict(struct bytes bytes) {
    struct proxy_header header;
    size_t used;
    return parse(bytes, &header, &used);
}

/* NULL stands for no address. */
static void expect_peer(const struct peer *peer, const char *expected) {
    char text[ADDRESS_TEXT_MAX];
    cr_assert_eq(peer->has_ip, expected != NULL);
    if (expected)
        cr_assert_str_eq(peer_format(peer, text), expected);
}

/* Every shorter run asks for more, and payload behind the header is left alone. */
static void expect_header(struct bytes bytes, const char *source, const char *destination) {
    for (size_t length = 0; length < bytes.length; length++)
        cr_assert_eq(verdict(bytes_first(bytes, length)), WIRE_MORE, "at %zu", length);
    cr_assert_eq(verdict(bytes), WIRE_DONE);

    cleanup_buffer struct buffer stream = {0};
    buffer_append(&stream, bytes.data, bytes.length);
    buffer_puts(&stream, "payload\r\n");
    struct proxy_header header;
    size_t used;
    cr_assert_eq(parse(bytes_of(&stream), &header, &used), WIRE_DONE);
    cr_assert_eq(used, bytes.length);
    expect_peer(&header.source, source);
    expect_peer(&header.destination, destination);
}

static void expect_invalid(const struct bytes *cases, size_t count) {
    for (size_t i = 0; i < count; i++)
        cr_expect_eq(verdict(cases[i]), WIRE_INVALID, "case %zu", i);
}

static struct peer peer_of(const char *ip, uint16_t port) {
    struct peer peer = {.port = port, .has_ip = true};
    cr_assert(ip_parse(ip, &peer.ip, NULL) == 0);
    return peer;
}

static void expect_encoding(encoder *encode, struct peer source, struct peer destination,
                            struct bytes expected) {
    uint8_t out[PROXY_ENCODE_MAX];
    cr_assert_eq(encode(&(struct proxy_header){source, destination}, out), expected.length);
    cr_assert_arr_eq(out, expected.data, expected.length);
}

Test(proxy, v1_gives_both_ends) {
    expect_header(BYTES("PROXY TCP4 10.0.0.1 192.168.0.2 1234 443\r\n"), "10.0.0.1:1234",
                  "192.168.0.2:443");
    expect_header(BYTES("PROXY TCP4 0.0.0.0 255.255.255.255 0 65535\r\n"), "0.0.0.0:0",
                  "255.255.255.255:65535");
    expect_header(BYTES("PROXY TCP6 2001:DB8::1 ::1 1 2\r\n"), "[2001:db8::1]:1", "[::1]:2");
    expect_header(BYTES("PROXY TCP6 " FULL6 " " FULL6 " 65535 65535\r\n"), "[" FULL6 "]:65535",
                  "[" FULL6 "]:65535");
}

Test(proxy, v1_mapped_addresses_are_ipv4) {
    expect_header(BYTES("PROXY TCP6 ::ffff:10.0.0.1 ::ffff:a00:2 1 2\r\n"), "10.0.0.1:1",
                  "10.0.0.2:2");
}

Test(proxy, v1_ignores_all_between_unknown_and_crlf) {
    expect_header(BYTES("PROXY UNKNOWN\r\n"), NULL, NULL);
    expect_header(BYTES("PROXY UNKNOWN \0 \n \r \xff\r\r\n"), NULL, NULL);
}

Test(proxy, v1_line_is_at_most_107_bytes) {
    expect_header(BYTES("PROXY UNKNOWN " FULL6 " " FULL6 " 65535 65535\r\n"), NULL, NULL);
    const struct bytes longer = BYTES("PROXY UNKNOWN  " FULL6 " " FULL6 " 65535 65535\r\n");
    cr_assert_eq(verdict(bytes_first(longer, 106)), WIRE_MORE);
    cr_assert_eq(verdict(bytes_first(longer, 107)), WIRE_TOO_LONG);
    cr_assert_eq(verdict(longer), WIRE_TOO_LONG);
}

Test(proxy, v1_must_match_the_grammar_exactly) {
    const struct bytes cases[] = {
        BYTES("G"),
        BYTES("proxy "),
        BYTES("PROXY\r\n"),
        BYTES("PROXY \r\n"),
        BYTES("PROXY UDP"),
        BYTES("PROXY TCP4\r\n"),
        BYTES("PROXY TCP4 \r\n"),
        BYTES("PROXY TCP4 1.1.1.1\r\n"),
        BYTES("PROXY TCP4 1.1.1.1 2.2.2.2\r\n"),
        BYTES("PROXY TCP4 1.1.1.1 2.2.2.2 1\r\n"),
        BYTES("PROXY TCP4 1.1.1.1 2.2.2.2 1 \r\n"),
        BYTES("PROXY TCP4 1.1.1.1 2.2.2.2 1 2 \r\n"),
        BYTES("PROXY TCP4 1.1.1.1  2.2.2.2 1 2\r\n"),
        BYTES("PROXY TCP4 1.1.1.1 2.2.2.2 1 2\n"),
        BYTES("PROXY TCP4 1.1.1.1 2.2.2.2 1 2\rx"),
        BYTES("PROXY TCP4 1.1.1.1 2.2.2.2 1 2\0x\r\n"),
        BYTES("PROXY TCP4 1.1.1.01 2.2.2.2 1 2\r\n"),
        BYTES("PROXY TCP4 1.1.1 2.2.2.2 1 2\r\n"),
        BYTES("PROXY TCP4 1.1.1.256 2.2.2.2 1 2\r\n"),
        BYTES("PROXY TCP4 1.1.1.1 2.2.2.2 01 2\r\n"),
        BYTES("PROXY TCP4 1.1.1.1 2.2.2.2 +1 2\r\n"),
        BYTES("PROXY TCP4 1.1.1.1 2.2.2.2 1 65536\r\n"),
        BYTES("PROXY TCP4 1.1.1.1 2.2.2.2 1 18446744073709551617\r\n"),
        BYTES("PROXY TCP4 1.1.1.1 ::1 1 2\r\n"),
        BYTES("PROXY TCP6 1.1.1.1 ::1 1 2\r\n"),
        BYTES("PROXY TCP6 fe80::1%lo ::1 1 2\r\n"),
    };
    expect_invalid(cases, ARRAY_SIZE(cases));
}

Test(proxy, v2_gives_both_ends) {
    expect_header(BYTES(V2 "\x21\x11\x00\x0c" BLOCK4), "10.0.0.1:1234", "192.168.0.2:443");
    expect_header(BYTES(V2 "\x21\x21\x00\x24" BLOCK6), "[2001:db8::1]:1234", "[::1]:443");
}

Test(proxy, v2_local_is_skipped_whatever_it_holds) {
    expect_header(BYTES(V2 "\x20\x00\x00\x00"), NULL, NULL);
    expect_header(BYTES(V2 "\x20\x11\x00\x0c" BLOCK4), NULL, NULL);
    expect_header(BYTES(V2 "\x20\xff\x00\x01?"), NULL, NULL);
}

Test(proxy, v2_other_protocols_have_no_addresses) {
    expect_header(BYTES(V2 "\x21\x00\x00\x02??"), NULL, NULL);
    expect_header(BYTES(V2 "\x21\x12\x00\x0c" BLOCK4), NULL, NULL);
    expect_header(BYTES(V2 "\x21\x22\x00\x24" BLOCK6), NULL, NULL);
    static const uint8_t unix_header[16 + 216] = V2 "\x21\x31\x00\xd8/run/client.sock";
    expect_header((struct bytes){unix_header, sizeof unix_header}, NULL, NULL);
}

Test(proxy, v2_skips_unknown_tlvs) {
    expect_header(BYTES(V2 "\x21\x11\x00\x14" BLOCK4 "\x04\x00\x00\xe0\x00\x02hi"), "10.0.0.1:1234",
                  "192.168.0.2:443");
}

Test(proxy, v2_header_may_fill_its_length_field) {
    static const uint8_t longest[PROXY_PARSE_MAX] = V2 "\x21\x11\xff\xff" BLOCK4 "\xe0\xff\xf0";
    cr_assert_eq(verdict((struct bytes){longest, sizeof longest - 1}), WIRE_MORE);
    cr_assert_eq(verdict((struct bytes){longest, sizeof longest}), WIRE_DONE);
}

Test(proxy, v2_refuses_bad_fields) {
    const struct bytes cases[] = {
        BYTES("\r\n\r\nx"),
        BYTES(V2 "\x11"),                                       /* version */
        BYTES(V2 "\x22"),                                       /* command */
        BYTES(V2 "\x21\x41\x00\x00"),                           /* family */
        BYTES(V2 "\x21\x13\x00\x0c" BLOCK4),                    /* transport */
        BYTES(V2 "\x21\x11\x00\x0b" BLOCK4),                    /* short block */
        BYTES(V2 "\x21\x21\x00\x0c" BLOCK4),                    /* short block */
        BYTES(V2 "\x21\x11\x00\x0e" BLOCK4 "\x04\x00"),         /* half a TLV */
        BYTES(V2 "\x21\x11\x00\x10" BLOCK4 "\x04\x00\x02xy"),   /* TLV past the end */
        BYTES(V2 "\x21\x11\x00\x0f" BLOCK4 "\x03\x00\x04"),     /* checksum past the end */
        BYTES(V2 "\x21\x11\x00\x11" BLOCK4 "\x03\x00\x02\0\0"), /* short checksum */
    };
    expect_invalid(cases, ARRAY_SIZE(cases));
}

Test(proxy, v2_checksum_catches_any_flipped_bit_of_the_addresses) {
    const struct bytes bytes = BYTES(CHECKSUMMED);
    expect_header(bytes, "127.0.0.1:37076", "127.0.0.1:34719");
    for (size_t bit = 0; bit < 8 * (sizeof BLOCK4 - 1); bit++) {
        cleanup_free uint8_t *damaged = bytes_copy(bytes);
        damaged[16 + bit / 8] ^= 1 << bit % 8;
        cr_assert_eq(verdict((struct bytes){damaged, bytes.length}), WIRE_INVALID, "bit %zu", bit);
    }
}

Test(proxy, encodes_ipv4_and_ipv6) {
    const struct peer from4 = peer_of("10.0.0.1", 1234);
    const struct peer to4 = peer_of("192.168.0.2", 443);
    const struct peer from6 = peer_of("2001:db8::1", 1234);
    const struct peer to6 = peer_of("::1", 443);
    expect_encoding(proxy_encode_v1, from4, to4,
                    BYTES("PROXY TCP4 10.0.0.1 192.168.0.2 1234 443\r\n"));
    expect_encoding(proxy_encode_v1, from6, to6, BYTES("PROXY TCP6 2001:db8::1 ::1 1234 443\r\n"));
    expect_encoding(proxy_encode_v2, from4, to4, BYTES(V2 "\x21\x11\x00\x0c" BLOCK4));
    expect_encoding(proxy_encode_v2, from6, to6, BYTES(V2 "\x21\x21\x00\x24" BLOCK6));
}

Test(proxy, v1_writes_mixed_families_as_hexadecimal_ipv6) {
    expect_encoding(proxy_encode_v1, peer_of("10.0.0.1", 1), peer_of("::1.2.3.4", 2),
                    BYTES("PROXY TCP6 ::ffff:a00:1 ::102:304 1 2\r\n"));
}

Test(proxy, encodes_no_addresses_unless_both_ends_have_one) {
    const struct peer none = {0};
    expect_encoding(proxy_encode_v1, peer_of("::1", 1), none, BYTES("PROXY UNKNOWN\r\n"));
    expect_encoding(proxy_encode_v2, none, peer_of("::1", 1), BYTES(V2 "\x20\x00\x00\x00"));
}

/* Runs of zeros are likely, since they change how IPv6 is written. */
static struct peer random_peer(unsigned *seed) {
    struct peer peer = {.port = (uint16_t)rand_r(seed), .has_ip = true};
    const size_t zero_odds = random_below(seed, 10);
    for (size_t i = 0; i < sizeof peer.ip.bytes; i++)
        peer.ip.bytes[i] = random_below(seed, 10) < zero_odds ? 0 : (uint8_t)rand_r(seed);
    if (random_below(seed, 2))
        peer.ip = ip_from_v4(peer.ip.bytes);
    return peer;
}

Test(proxy, what_is_encoded_parses_back) {
    unsigned seed = 1;
    for (int round = 0; round < 300; round++) {
        struct proxy_header header;
        header.source = random_peer(&seed);
        header.destination = random_peer(&seed);
        uint8_t out[PROXY_ENCODE_MAX];
        const size_t length = (round % 2 ? proxy_encode_v1 : proxy_encode_v2)(&header, out);
        char source[ADDRESS_TEXT_MAX];
        char destination[ADDRESS_TEXT_MAX];
        expect_header((struct bytes){out, length}, peer_format(&header.source, source),
                      peer_format(&header.destination, destination));
    }
}

static void expect_scan(struct bytes bytes, enum wire_result expected) {
    for (size_t split = 0; split <= bytes.length; split++) {
        struct proxy_scan scan = {0};
        const enum wire_result early = proxy_scan(&scan, bytes.data, split);
        cr_assert(early == WIRE_MORE || early == expected, "split at %zu", split);
        cr_assert_eq(proxy_scan(&scan, bytes.data + split, bytes.length - split), expected,
                     "split at %zu", split);
    }
}

Test(proxy, scan_gives_one_verdict_however_the_stream_is_split) {
    expect_scan(BYTES("PROXY anything"), WIRE_DONE);
    expect_scan(BYTES(V2), WIRE_DONE);
    expect_scan(BYTES("PROXY"), WIRE_MORE);
    expect_scan(BYTES("\r\n\r\n\0\r\nQUIT"), WIRE_MORE);
    expect_scan(BYTES("PROPFIND /"), WIRE_INVALID);
    expect_scan(BYTES("xPROXY "), WIRE_INVALID);
    expect_scan(BYTES("PROXXY "), WIRE_INVALID);
    expect_scan(BYTES("\r\n\r\n\0\r\nQUIT\r"), WIRE_INVALID);
}
