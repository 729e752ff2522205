#include "wire/postgres.h"

#include "unit/wire/bytes.h"

static enum wire_result parse(struct bytes bytes, enum postgres_opening *opening, size_t *used) {
    cleanup_free uint8_t *copy = bytes_copy(bytes);
    return postgres_parse(copy, bytes.length, opening, used);
}

static enum wire_result verdict(struct bytes bytes) {
    return parse(bytes, &(enum postgres_opening){0}, &(size_t){0});
}

/* The packet is followed by one byte that is not its own. */
static void expect_opening(struct bytes stream, enum postgres_opening expected) {
    for (size_t length = 0; length < stream.length - 1; length++)
        cr_assert_eq(verdict(bytes_first(stream, length)), WIRE_MORE, "at %zu", length);
    enum postgres_opening opening;
    size_t used;
    cr_assert_eq(parse(stream, &opening, &used), WIRE_DONE);
    cr_assert(opening == expected && used == stream.length - 1);
}

Test(postgres_opening, each_kind_is_known_once_it_is_whole) {
    expect_opening(BYTES("\0\0\0\x08\x04\xd2\x16\x2f+"), POSTGRES_SSL_REQUEST);
    expect_opening(BYTES("\0\0\0\x08\x04\xd2\x16\x30+"), POSTGRES_GSSENC_REQUEST);
    expect_opening(BYTES("\0\0\0\x10\x04\xd2\x16\x2epid-key-+"), POSTGRES_CANCEL_REQUEST);
    expect_opening(BYTES("\0\0\0\x18\x04\xd2\x16\x2epid-a-longer-key+"), POSTGRES_CANCEL_REQUEST);
    expect_opening(BYTES("\0\0\0\x10\0\x03\0\0user\0u\0\0+"), POSTGRES_STARTUP_MESSAGE);
    expect_opening(BYTES("\0\0\0\x10\0\x03\0\x02user\0u\0\0+"), POSTGRES_STARTUP_MESSAGE);
    cr_assert_arr_eq(postgres_ssl_request, "\0\0\0\x08\x04\xd2\x16\x2f", 8);
}

Test(postgres_opening, other_protocols_and_wrong_lengths_are_invalid) {
    const struct bytes cases[] = {
        BYTES("\x16"),
        BYTES("\0\x01"),
        BYTES("\0\0\0\x07\0\x03\0\0"),
        BYTES("\0\0\0\x08\0\x02\0\0"),
        BYTES("\0\0\0\x09\x04\xd2\x16\x2f"),
        BYTES("\0\0\0\x09\x04\xd2\x16\x30"),
        BYTES("\0\0\0\x0c\x04\xd2\x16\x2e"),
        BYTES("\0\0\x01\x0d\x04\xd2\x16\x2e"),
        BYTES("\0\0\0\x08\x04\xd2\x16\x31"),
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        cr_expect_eq(verdict(cases[i]), WIRE_INVALID, "case %zu", i);
}

Test(postgres_opening, one_past_the_limit_is_refused_by_its_header) {
    cr_assert_eq(verdict(BYTES("\0\0\x27\x14\0\x03\0\0")), WIRE_MORE);
    cr_assert_eq(verdict(BYTES("\0\0\x27\x15\0\x03\0\0")), WIRE_TOO_LONG);
}

Test(postgres_opening, a_refusal_is_an_error_response_that_fits_its_buffer) {
    uint8_t out[POSTGRES_REFUSAL_MAX];
    const struct bytes expected = BYTES("E\0\0\0\x1eSFATAL\0VFATAL\0C28000\0Mno\0\0");
    cr_assert_eq(postgres_encode_refusal("no", out), expected.length);
    cr_assert_arr_eq(out, expected.data, expected.length);

    char message[2 * POSTGRES_REFUSAL_MAX] = "";
    memset(message, 'x', sizeof message - 1);
    cr_assert_eq(postgres_encode_refusal(message, out), sizeof out);
    cr_assert_arr_eq(out + sizeof out - 3, "x\0", 3);
}
