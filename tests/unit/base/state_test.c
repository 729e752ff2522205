#include "base/state.h"

#include <errno.h>
#include <sys/mman.h>

#include "unit/fixtures.h"
#include "unit/saving.h"

struct sample {
    uint8_t tiny;
    uint16_t small;
    uint32_t medium;
    uint64_t large;
    unsigned choice;
    bool flag;
    nanos time;
    nanos deadline;
    int fd;
    uint8_t bytes[4];
    char text[8];
};

enum {
    TINY = 1,
    SMALL,
    MEDIUM,
    LARGE,
    CHOICE,
    FLAG,
    TIME,
    DEADLINE,
    FD,
    BYTES,
    TEXT,
    UNKNOWN = 200
};

#define OBJECT struct sample
static const struct state_field fields[] = {
    STATE_NUMBER(TINY, tiny),
    STATE_NUMBER(SMALL, small),
    STATE_NUMBER(MEDIUM, medium),
    STATE_NUMBER(LARGE, large),
    STATE_ENUM(CHOICE, choice, 3),
    STATE_FLAG(FLAG, flag),
    STATE_TIME(TIME, time),
    STATE_DEADLINE(DEADLINE, deadline),
    STATE_FD(FD, fd),
    STATE_BYTES(BYTES, bytes),
    STATE_TEXT(TEXT, text),
    {0},
};
#undef OBJECT

static const struct sample full = {UINT8_MAX, UINT16_MAX, UINT32_MAX,     UINT64_MAX, 3, true, -1,
                                   NEVER,     7,          {0, 255, 0, 1}, "1234567"};

static struct state_writer writer = {.fd = -1};
static struct state_reader reader;
static struct sample got;

static int read_sample(void) {
    return state_get_fields(written_by(&writer), fields, &got);
}

static void put_sample(uint8_t kind) {
    const size_t record = state_begin(&writer, kind);
    state_put_fields(&writer, fields, &full);
    state_end(&writer, record);
}

Test(state, every_field_type_round_trips) {
    state_put_fields(&writer, fields, &full);
    cr_assert_eq(read_sample(), 0);
    cr_expect(got.tiny == UINT8_MAX && got.small == UINT16_MAX && got.medium == UINT32_MAX);
    cr_expect(got.large == UINT64_MAX && got.choice == 3 && got.flag);
    cr_expect(got.time == -1 && got.deadline == NEVER && got.fd == 7);
    cr_expect_arr_eq(got.bytes, full.bytes, sizeof full.bytes);
    cr_expect_str_eq(got.text, full.text);
}

Test(state, the_encoding_is_the_one_that_releases_have_written) {
    static const char expected[] = {6, -1, 10, 0, 0, 0, 1, 0, 2, 2, 0x34, 0x12, 3, 2, 'a', 0};
    const size_t record = state_begin(&writer, STATE_POOL);
    state_put_number(&writer, 1, 0);
    state_put_number(&writer, 2, 0x1234);
    state_put_text(&writer, 3, "a");
    state_put_text(&writer, 4, NULL);
    state_end(&writer, record);
    cr_assert_eq(writer.out.length, sizeof expected);
    cr_expect_arr_eq(writer.out.data, expected, sizeof expected);
}

Test(state, only_open_descriptors_are_written_and_listed) {
    state_put_fields(&writer, fields, &(struct sample){.fd = -1});
    cr_expect_null(state_find(written_by(&writer), FD).data);
    state_put_fields(&writer, fields, &(struct sample){.fd = 0});
    cr_expect(state_find(written_by(&writer), FD).data);
    cr_expect_eq(writer.descriptors.length, sizeof(int));
}

Test(state, unknown_tags_are_skipped_and_missing_fields_left_alone) {
    got = full;
    put_sample(UNKNOWN);
    state_put_number(&writer, MEDIUM, 0);
    state_put_text(&writer, UNKNOWN, "later");
    state_put_number(&writer, TINY, 5);
    cr_assert_eq(read_sample(), 0);
    cr_expect(got.tiny == 5 && got.medium == 0 && got.small == full.small && got.fd == full.fd);
}

Test(state, a_value_that_its_member_cannot_have_is_refused) {
    static const uint64_t cases[][2] = {
        {TINY, 256}, {SMALL, 65536},        {CHOICE, 4},    {FLAG, 2},           {TIME, NEVER},
        {TIME, -2},  {DEADLINE, NEVER - 1}, {FD, 1U << 31}, {BYTES, UINT64_MAX}, {TEXT, 'a'}};
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        buffer_clear(&writer.out);
        state_put_number(&writer, (uint8_t)cases[i][0], cases[i][1]);
        cr_expect_eq(read_sample(), -EBADMSG, "case %zu", i);
    }
    buffer_clear(&writer.out);
    state_put_text(&writer, TEXT, "12345678");
    cr_expect_eq(read_sample(), -EBADMSG);
}

Test(state, a_record_that_ends_inside_a_field_is_refused) {
    state_put_number(&writer, LARGE, UINT64_MAX);
    while (--writer.out.length > 0)
        cr_expect_eq(read_sample(), -EBADMSG, "%zu bytes", writer.out.length);
}

Test(state, records_are_found_by_kind_among_others_and_unknown_ones) {
    static const uint8_t kinds[] = {STATE_POOL, STATE_KINDS, STATE_SERVER, UNKNOWN, STATE_POOL};
    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
        put_sample(kinds[i]);
    read_back(&writer, &reader);
    cr_expect(state_count(&reader, STATE_POOL) == 2 && state_count(&reader, STATE_SERVER) == 1);
    cr_expect_null(state_first(&reader, STATE_BLOCK).data);
    cr_expect_null(state_object(&reader, 0, 1));
}

Test(state, truncation_at_any_offset_is_refused) {
    put_sample(STATE_POOL);
    put_sample(STATE_SERVER);
    read_back(&writer, &reader);
    for (size_t length = 0; length < writer.out.length; length++) {
        /* A copy of the exact size lets the sanitizer see a read past the end. */
        cleanup_free char *copy = malloc(MAX(length, 1));
        memcpy(copy, writer.out.data, length);
        cr_assert_eq(state_reader_init(&reader, (struct state_record){copy, length}), -EBADMSG,
                     "%zu bytes", length);
    }
}

Test(state, objects_are_numbered_from_one) {
    cr_assert_eq(state_add_object(&reader, STATE_SERVER, &got), 0);
    cr_expect_eq(state_object(&reader, STATE_SERVER, 1), &got);
    cr_expect(!state_object(&reader, STATE_SERVER, 0) && !state_object(&reader, STATE_SERVER, 2));
    cr_expect_eq(state_add_object(&reader, STATE_SERVER, NULL), -ENOMEM);
}

Test(state, a_file_gets_only_whole_records_as_they_add_up) {
    static char large[MIB];
    stream_fill(large, sizeof large, 0);
    writer.fd = memfd_create("state", 0);
    const size_t record = state_begin(&writer, STATE_LOG);
    state_put_bytes(&writer, 1, large, sizeof large);
    cr_expect_eq(lseek(writer.fd, 0, SEEK_CUR), 0);
    state_end(&writer, record);
    cr_expect_eq(writer.out.length, 0);
    state_put_bytes(&writer, STATE_END, NULL, 0);
    cr_assert_eq(state_flush(&writer), 0);

    cleanup_buffer struct buffer file = {0};
    lseek(writer.fd, 0, SEEK_SET);
    cr_assert_eq(buffer_read(&file, writer.fd, 2 * MIB), 0);
    cr_assert_eq(state_reader_init(&reader, (struct state_record){file.data, file.length}), 0);
    const struct state_record field = state_find(state_first(&reader, STATE_LOG), 1);
    cr_expect(field.length == sizeof large && memcmp(field.data, large, sizeof large) == 0);
}

Test(state, the_first_failure_to_write_sticks) {
    const struct pair pair = unix_pair();
    writer.fd = pair.near;
    close(pair.near);
    put_sample(STATE_POOL);
    cr_expect_eq(state_flush(&writer), -EBADF);
    writer.fd = memfd_create("state", 0);
    put_sample(STATE_POOL);
    cr_expect_eq(state_flush(&writer), -EBADF);
}

/* Half of the lengths are around the one at which a field's head grows. */
Test(state, random_numbers_and_bytes_round_trip) {
    char bytes[1000];
    for (unsigned round = 0; round < 500; round++) {
        unsigned seed = round;
        const size_t length = round % 2 ? 250 + rand_r(&seed) % 10 : rand_r(&seed) % 1000;
        const uint64_t number = (uint64_t)rand_r(&seed) * 0x9e3779b97f4a7c15 >> round % 64;
        const uint8_t tag = 1 + rand_r(&seed) % UINT8_MAX;
        stream_fill(bytes, length, round);
        buffer_clear(&writer.out);
        state_put_bytes(&writer, tag, bytes, length);
        state_put_number(&writer, tag, number);
        struct state_record rest = written_by(&writer);
        const struct state_record field = state_next(&rest, tag);
        cr_assert(field.length == length && memcmp(field.data, bytes, length) == 0, "seed %u",
                  round);
        cr_assert(state_number(state_next(&rest, tag)) == number && rest.length == 0, "seed %u",
                  round);
    }
}
