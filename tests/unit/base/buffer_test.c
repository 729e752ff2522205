#include "base/buffer.h"

#include <errno.h>
#include <string.h>

#include "unit/fixtures.h"

Test(buffer, an_empty_one_reads_as_empty_text) {
    cleanup_buffer struct buffer buffer = {0};
    cr_expect_str_eq(buffer_text(&buffer), "");
    buffer_puts(&buffer, "something");
    buffer_clear(&buffer);
    cr_expect_str_eq(buffer_text(&buffer), "");
}

Test(buffer, printing_crosses_the_capacity_at_every_length) {
    for (int width = 1; width < 600; width++) {
        cleanup_buffer struct buffer buffer = {0};
        buffer_puts(&buffer, "<");
        buffer_printf(&buffer, "%0*d", width, 7);
        buffer_puts(&buffer, ">");
        cr_assert(strlen(buffer.data) == (size_t)width + 2 && buffer.length == (size_t)width + 2 &&
                      strcmp(buffer.data + width, "7>") == 0,
                  "at width %d", width);
    }
}

Test(buffer, growth_is_geometric) {
    cleanup_buffer struct buffer buffer = {0};
    size_t growths = 0;
    while (buffer.length < MIB) {
        const size_t before = buffer.capacity;
        buffer_append(&buffer, "\0x", 2);
        growths += buffer.capacity != before;
    }
    cr_expect_leq(growths, 20);
}

Test(buffer, a_failure_sticks_until_it_is_cleared) {
    char storage[8];
    cleanup_buffer struct buffer buffer = BUFFER_OVER(storage);
    buffer_puts(&buffer, "1234");
    buffer_printf(&buffer, "%d", 5678);
    buffer_puts(&buffer, "5");
    cr_expect(buffer.failed);
    cr_expect_str_eq(buffer_text(&buffer), "1234");

    buffer_clear(&buffer);
    buffer_puts(&buffer, "1234567");
    cr_expect(!buffer.failed);
    cr_expect_str_eq(storage, "1234567");
}

static int read_bytes(size_t length, size_t limit) {
    const struct pair pair = unix_pair();
    size_t sent = 0;
    stream_send(pair.far, &sent, length);
    close(pair.far);
    cleanup_buffer struct buffer buffer = {0};
    const int result = buffer_read(&buffer, pair.near, limit);
    cr_expect(result < 0 || buffer.length == length);
    return result;
}

Test(buffer, reading_stops_past_the_limit) {
    cr_expect_eq(read_bytes(0, 0), 0);
    cr_expect_eq(read_bytes(20000, 20000), 0);
    cr_expect_eq(read_bytes(20001, 20000), -EFBIG);
}

Test(buffer, reading_reports_an_error) {
    cleanup_buffer struct buffer buffer = {0};
    cr_expect_eq(buffer_read(&buffer, -1, KIB), -EBADF);
}
