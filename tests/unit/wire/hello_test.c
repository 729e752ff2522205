#include "wire/hello.h"

#include <openssl/ssl.h>

#include "unit/wire/bytes.h"
#include "unit/wire/records.h"

/* A whole server_name extension for "a.io". */
#define NAMED                                                                                      \
    "\0\0\0\x09\0\x07\0\0\x04"                                                                     \
    "a.io"

static enum wire_result parse(struct bytes bytes, char name[static HOST_MAX + 1]) {
    cleanup_free uint8_t *copy = bytes_copy(bytes);
    return hello_parse(&(struct hello_progress){0}, copy, bytes.length, name);
}

static enum wire_result verdict(struct bytes bytes) {
    char name[HOST_MAX + 1];
    return parse(bytes, name);
}

static void expect_name(struct bytes stream, const char *expected) {
    char name[HOST_MAX + 1];
    cr_assert_eq(parse(stream, name), WIRE_DONE);
    cr_assert_str_eq(name, expected);
}

static void expect_name_only_when_whole(struct bytes stream, const char *expected) {
    size_t length = 0;
    while (length < stream.length && verdict(bytes_first(stream, length)) == WIRE_MORE)
        length++;
    cr_assert_eq(length, stream.length, "a verdict after %zu of %zu", length, stream.length);
    expect_name(stream, expected);
}

static void append_number(struct buffer *out, size_t value, size_t width) {
    while (width-- > 0)
        buffer_append(out, &(uint8_t){(uint8_t)(value >> 8 * width)}, 1);
}

static void append_filler(struct buffer *out, size_t length) {
    while (length-- > 0)
        buffer_puts(out, "x");
}

static void append_name_extension(struct buffer *out, struct bytes name) {
    append_number(out, 0, 2);
    append_number(out, name.length + 5, 2);
    append_number(out, name.length + 3, 2);
    append_number(out, 0, 1);
    append_number(out, name.length, 2);
    buffer_append(out, name.data, name.length);
}

/* A message in which `tail` follows the compression methods. */
static struct buffer message_ending_in(struct bytes tail) {
    const struct bytes start = BYTES("\x03\x03"
                                     "random--random--random--random--"
                                     "\0"
                                     "\0\x02\x13\x01"
                                     "\x01\0");
    struct buffer message = {0};
    append_number(&message, 1, 1);
    append_number(&message, start.length + tail.length, 3);
    buffer_append(&message, start.data, start.length);
    buffer_append(&message, tail.data, tail.length);
    return message;
}

static struct buffer hello_ending_in(struct bytes tail, size_t record_size) {
    cleanup_buffer struct buffer message = message_ending_in(tail);
    struct buffer stream = {0};
    records_append(&stream, message.data, message.length, record_size);
    return stream;
}

static struct buffer hello_with(struct bytes extensions, size_t record_size) {
    cleanup_buffer struct buffer tail = {0};
    append_number(&tail, extensions.length, 2);
    buffer_append(&tail, extensions.data, extensions.length);
    return hello_ending_in(bytes_of(&tail), record_size);
}

/* The name stands last, behind `padding` bytes of another extension. */
static struct buffer hello_named(struct bytes name, size_t padding, size_t record_size) {
    cleanup_buffer struct buffer extensions = {0};
    append_number(&extensions, 21, 2);
    append_number(&extensions, padding, 2);
    append_filler(&extensions, padding);
    append_name_extension(&extensions, name);
    return hello_with(bytes_of(&extensions), record_size);
}

static struct buffer hello_from_openssl(int version, const char *name) {
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    cr_assert(context && SSL_CTX_set_max_proto_version(context, version));
    SSL *client = SSL_new(context);
    BIO *sent = BIO_new(BIO_s_mem());
    cr_assert(client && sent);
    SSL_set_bio(client, BIO_new(BIO_s_mem()), sent);
    cleanup_free char *writable_name = name ? strdup(name) : NULL;
    cr_assert(SSL_set_tlsext_host_name(client, writable_name));
    cr_assert_eq(SSL_get_error(client, SSL_connect(client)), SSL_ERROR_WANT_READ);

    char *data;
    const long length = BIO_get_mem_data(sent, &data);
    struct buffer stream = {0};
    buffer_append(&stream, data, (size_t)length);
    SSL_free(client);
    SSL_CTX_free(context);
    return stream;
}

Test(hello, reads_what_openssl_sends) {
    const int versions[] = {TLS1_2_VERSION, TLS1_3_VERSION};
    for (size_t i = 0; i < ARRAY_SIZE(versions); i++) {
        cleanup_buffer struct buffer named = hello_from_openssl(versions[i], "api.example.com");
        expect_name_only_when_whole(bytes_of(&named), "api.example.com");
        cleanup_buffer struct buffer nameless = hello_from_openssl(versions[i], NULL);
        expect_name_only_when_whole(bytes_of(&nameless), "");
    }
}

Test(hello, records_of_any_size_give_the_same_name) {
    cleanup_buffer struct buffer whole = hello_from_openssl(TLS1_3_VERSION, "api.example.com");
    const size_t length = whole.length - RECORD_HEAD;
    for (size_t size = 1; size <= length; size++) {
        cleanup_buffer struct buffer stream = {0};
        records_append(&stream, whole.data + RECORD_HEAD, length, size);
        expect_name_only_when_whole(bytes_of(&stream), "api.example.com");
    }
}

Test(hello, finds_the_name_at_the_end_of_a_large_hello) {
    const size_t record_sizes[] = {1, 100, RECORD_MAX};
    for (size_t padding = 2 * KIB; padding <= 16 * KIB; padding *= 2) {
        for (size_t i = 0; i < ARRAY_SIZE(record_sizes); i++) {
            cleanup_buffer struct buffer stream =
                hello_named(BYTES("a.io"), padding, record_sizes[i]);
            expect_name(bytes_of(&stream), "a.io");
        }
    }
}

Test(hello, what_follows_the_hello_is_not_judged) {
    cleanup_buffer struct buffer stream = hello_with(BYTES(NAMED), RECORD_MAX);
    buffer_puts(&stream, "\x17\x03\x03 early data");
    expect_name(bytes_of(&stream), "a.io");
}

Test(hello, extensions_are_optional) {
    cleanup_buffer struct buffer absent = hello_ending_in(BYTES(""), RECORD_MAX);
    expect_name_only_when_whole(bytes_of(&absent), "");
    cleanup_buffer struct buffer empty = hello_with(BYTES(""), RECORD_MAX);
    expect_name_only_when_whole(bytes_of(&empty), "");
}

Test(hello, names_lose_their_case_and_final_dot) {
    cleanup_buffer struct buffer stream = hello_named(BYTES("A_z-Z.Example."), 0, RECORD_MAX);
    expect_name(bytes_of(&stream), "a_z-z.example");
}

static enum wire_result verdict_on_name(struct bytes name) {
    cleanup_buffer struct buffer stream = hello_named(name, 0, RECORD_MAX);
    return verdict(bytes_of(&stream));
}

Test(hello, a_name_is_at_most_253_bytes_and_a_dot) {
    cleanup_buffer struct buffer name = {0};
    append_filler(&name, HOST_MAX);
    cr_assert_eq(verdict_on_name(bytes_of(&name)), WIRE_DONE);
    buffer_puts(&name, ".");
    cr_assert_eq(verdict_on_name(bytes_of(&name)), WIRE_DONE);
    name.data[HOST_MAX] = 'x';
    cr_assert_eq(verdict_on_name(bytes_of(&name)), WIRE_INVALID);
    append_filler(&name, 1000);
    cr_assert_eq(verdict_on_name(bytes_of(&name)), WIRE_INVALID);
}

Test(hello, refuses_what_cannot_be_a_host_name) {
    const struct bytes names[] = {
        BYTES(""),    BYTES("."),    BYTES("a.io.."),   BYTES("a.io\0.b.io"),
        BYTES("a b"), BYTES("a\nb"), BYTES("\xc3\xa9"), BYTES("\x7f"),
    };
    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        cr_expect_eq(verdict_on_name(names[i]), WIRE_INVALID, "case %zu", i);
}

Test(hello, skips_names_of_other_types) {
    cleanup_buffer struct buffer stream =
        hello_with(BYTES("\0\0\0\x0a\0\x08\x07\0\x01x\0\0\x01y"), RECORD_MAX);
    expect_name(bytes_of(&stream), "y");
}

Test(hello, refuses_ambiguous_or_misframed_extensions) {
    const struct bytes cases[] = {
        BYTES(NAMED NAMED),
        BYTES("\0\0\0\x06\0\x04\x07\0\x01x" NAMED),    /* twice, once with no host name */
        BYTES("\0\0\0\x0a\0\x08\0\0\x01x\0\0\x01y"),   /* two host names */
        BYTES("\0\0\0\0"),                             /* no list */
        BYTES("\0\0\0\x02\0\0"),                       /* an empty list */
        BYTES("\0\0\0\x0a\0\x04\x07\0\x01x\0\0\x01y"), /* a name behind the list */
        BYTES("\0\0\0\x06\0\x04\0\0\x05xyyyy"),        /* a name longer than the list */
        BYTES(NAMED "\0\x15\0\x01"),                   /* an extension longer than the hello */
        BYTES(NAMED "\0"),
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        cleanup_buffer struct buffer stream = hello_with(cases[i], RECORD_MAX);
        char name[HOST_MAX + 1];
        cr_expect_eq(parse(bytes_of(&stream), name), WIRE_INVALID, "case %zu", i);
        cr_expect_str_empty(name);
    }
}

Test(hello, refuses_bytes_behind_the_extensions) {
    cleanup_buffer struct buffer stream = hello_ending_in(BYTES("\0\0" NAMED), RECORD_MAX);
    cr_assert_eq(verdict(bytes_of(&stream)), WIRE_INVALID);
}

Test(hello, refuses_bad_records_without_waiting) {
    const struct bytes cases[] = {
        BYTES("S"),
        BYTES("\x16\x02"),
        BYTES("\x16\x03\x01\0\0"),             /* empty */
        BYTES("\x16\x03\x01\x40\x01"),         /* over 16 KiB */
        BYTES("\x16\x03\x01\0\x04\x02"),       /* a ServerHello */
        BYTES("\x16\x03\x01\0\x01\x01\x14"),   /* another type of record within the message */
        BYTES("\x16\x03\x01\0\x04\x01\0\0\0"), /* a message with no body */
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        cr_expect_eq(verdict(cases[i]), WIRE_INVALID, "case %zu", i);
}

Test(hello, an_announced_length_past_the_limit_is_refused_at_once) {
    cr_assert_eq(verdict(BYTES("\x16\x03\x01\x40\0\x01\x02\0\0")), WIRE_TOO_LONG);
}

Test(hello, record_heads_count_towards_the_limit) {
    cleanup_buffer struct buffer stream = hello_named(BYTES("a.io"), 32 * KIB, 1);
    cr_assert_eq(verdict(bytes_first(bytes_of(&stream), HELLO_PARSE_MAX - 1)), WIRE_MORE);
    cr_assert_eq(verdict(bytes_first(bytes_of(&stream), HELLO_PARSE_MAX)), WIRE_TOO_LONG);
    cr_assert_eq(verdict(bytes_of(&stream)), WIRE_TOO_LONG);
}

Test(hello, tells_tls_from_other_protocols) {
    cr_assert(hello_is_tls((const uint8_t *)"\x16\x03\x01", 3));
    cr_assert(hello_is_tls((const uint8_t *)"\x16", 1));
    cr_assert_not(hello_is_tls((const uint8_t *)"\x16", 0));
    cr_assert_not(hello_is_tls((const uint8_t *)"\x16\xfe", 2));
    cr_assert_not(hello_is_tls((const uint8_t *)"SSH-2.0", 7));
}

Test(hello, a_damaged_hello_gets_one_verdict_however_it_is_cut_into_records) {
    cleanup_buffer struct buffer intact = message_ending_in(BYTES("\0\x0d" NAMED));
    unsigned seed = 1;
    size_t verdicts[WIRE_TOO_LONG + 1] = {0};
    for (int round = 0; round < 2000; round++) {
        cleanup_free uint8_t *message = bytes_copy(bytes_of(&intact));
        const size_t at = random_below(&seed, intact.length);
        message[at] = (uint8_t)rand_r(&seed);

        cleanup_buffer struct buffer one = {0};
        cleanup_buffer struct buffer many = {0};
        records_append(&one, message, intact.length, RECORD_MAX);
        records_append(&many, message, intact.length, 1 + random_below(&seed, 20));
        char name[HOST_MAX + 1];
        char same_name[HOST_MAX + 1];
        const enum wire_result result = parse(bytes_of(&one), name);
        cr_assert_eq(parse(bytes_of(&many), same_name), result, "round %d", round);
        cr_assert_str_eq(same_name, name, "round %d", round);
        verdicts[result]++;
    }
    for (size_t i = 0; i < ARRAY_SIZE(verdicts); i++)
        cr_expect_gt(verdicts[i], 0, "verdict %zu never came up", i);
}

Test(hello, progress_may_be_kept_or_zeroed_at_any_byte) {
    unsigned seed = 1;
    for (size_t record_size = 1; record_size < 200; record_size++) {
        cleanup_buffer struct buffer stream = hello_named(BYTES("a.io"), 100, record_size);
        const uint8_t *data = bytes_of(&stream).data;
        struct hello_progress progress = {0};
        char name[HOST_MAX + 1];
        size_t length = 0;
        while (length < stream.length && hello_parse(&progress, data, length, name) == WIRE_MORE) {
            length += 1 + random_below(&seed, 3);
            if (random_below(&seed, 50) == 0)
                progress = (struct hello_progress){0};
        }
        cr_assert_geq(length, stream.length);
        cr_assert_eq(hello_parse(&progress, data, stream.length, name), WIRE_DONE);
        cr_assert_str_eq(name, "a.io");
    }
}

/* A record header that was read is spoilt, which only a second reading would notice. */
Test(hello, an_incomplete_one_is_not_read_twice) {
    cleanup_buffer struct buffer stream = hello_named(BYTES("a.io"), 1000, 1);
    const uint8_t *data = bytes_of(&stream).data;
    struct hello_progress progress = {0};
    char name[HOST_MAX + 1];
    cr_assert_eq(hello_parse(&progress, data, stream.length - 2, name), WIRE_MORE);
    stream.data[stream.length - (size_t)2 * (RECORD_HEAD + 1)] = 0;
    cr_assert_eq(hello_parse(&progress, data, stream.length - 1, name), WIRE_MORE);
    cr_assert_eq(verdict(bytes_first(bytes_of(&stream), stream.length - 1)), WIRE_INVALID);
}

static enum wire_result read_alpn(struct bytes extensions, struct hello_alpn *alpn) {
    cleanup_buffer struct buffer stream = hello_with(extensions, 3);
    cr_assert_eq(verdict(bytes_of(&stream)), WIRE_DONE); /* routes by name alone do not mind */
    return hello_read_alpn((const uint8_t *)stream.data, stream.length, alpn);
}

Test(hello, offers_exactly_the_protocols_in_its_list) {
    struct hello_alpn alpn;
    cr_assert_eq(read_alpn(BYTES(NAMED "\0\x10\0\x0a\0\x08\2h2\4mqtt"), &alpn), WIRE_DONE);
    cr_assert(hello_offers(&alpn, "h2") && hello_offers(&alpn, "mqtt"));
    cr_assert(!hello_offers(&alpn, "h") && !hello_offers(&alpn, "h2c"));
    cr_assert_eq(read_alpn(BYTES(NAMED), &alpn), WIRE_DONE);
    cr_assert_not(hello_offers(&alpn, "h2"));
}

Test(hello, a_malformed_or_huge_protocol_list_is_refused) {
    struct hello_alpn alpn;
    const struct bytes cases[] = {
        BYTES("\0\x10\0\2\0\0"),
        BYTES("\0\x10\0\3\0\1\0"),
        BYTES("\0\x10\0\5\0\3\3h2"),
        BYTES("\0\x10\0\5\0\2\1h2"),
        BYTES("\0\x10\0\5\0\3\2h2\0\x10\0\5\0\3\2h3"),
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        cr_expect_eq(read_alpn(cases[i], &alpn), WIRE_INVALID, "case %zu", i);

    cleanup_buffer struct buffer huge = {0};
    append_number(&huge, 16, 2);
    append_number(&huge, sizeof alpn.list + 3, 2);
    append_number(&huge, sizeof alpn.list + 1, 2);
    append_filler(&huge, sizeof alpn.list + 1);
    cr_assert_eq(read_alpn(bytes_of(&huge), &alpn), WIRE_TOO_LONG);
}
