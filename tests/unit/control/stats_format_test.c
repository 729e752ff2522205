#include "control/stats_format.h"

#include <criterion/criterion.h>
#include <string.h>

#include "base/json.h"

typedef void writer(const struct stats *, struct stats_cursor *, struct buffer *);

static struct stats stats = {.version = "1.2"};
static struct buffer out;

static void add_listeners(const char *name, size_t count) {
    static const char *addresses[] = {"[::1]:1", "unix:/a", NULL};
    struct listener_row row = {.name = name, .mode = "echo", .addresses = addresses};
    for (; row.active < count; row.active++)
        buffer_append(&stats.listeners, &row, sizeof row);
}

static const char *write_all(writer *write_piece) {
    buffer_clear(&out);
    for (struct stats_cursor cursor = {0}; !cursor.at_end;) {
        const size_t before = out.length;
        write_piece(&stats, &cursor, &out);
        cr_assert_lt(out.length - before, STATS_PIECE_SIZE + 4 * KIB);
    }
    return buffer_text(&out);
}

static size_t count_of(const char *part) {
    size_t count = 0;
    const char *end = out.data + out.length;
    for (const char *at = out.data; (at = memmem(at, (size_t)(end - at), part, strlen(part))); at++)
        count++;
    return count;
}

/* Each count moves the ends of the pieces, so that some fall on a last row. */
Test(stats_format, pieces_join_up_wherever_they_end) {
    for (size_t count = 0; count < 130; count++) {
        buffer_clear(&stats.listeners);
        add_listeners("front", count);
        cleanup_json json_t *json =
            json_loads(write_all(stats_write_json), JSON_REJECT_DUPLICATES, NULL);
        cr_assert(json, "%zu listeners", count);
        cr_assert_eq(json_array_size(json_object_get(json, "listeners")), count);

        write_all(stats_write_metrics);
        cr_assert_eq(count_of("# TYPE culvert_build_info "), 1);
        cr_assert_eq(count_of("# TYPE culvert_connect_seconds histogram\n"), 1);
        cr_assert_eq(count_of("\nculvert_connect_seconds_count{listener=\"front\"} 0\n"), count);
        cr_assert_eq(count_of("\nculvert_connections_active{"), count);
        cr_assert_eq(count_of("\nculvert_last_reload_ok 0\n"), 1);
    }
}

Test(stats_format, each_type_has_its_spelling) {
    add_listeners("a\"\\\n\xff", 1);
    stats.uptime_seconds = 3 * SECOND + 40 * MICROSECOND;
    stats.stopping = true;
    stats.io.copied_bytes = UINT64_MAX;
    stats.last_reload.error = "one\ntwo\n";

    write_all(stats_write_json);
    cr_expect_eq(count_of("\"uptime_seconds\":3.000040,\"stopping\":true,"), 1);
    cr_expect_eq(count_of("{\"name\":\"a\\\"\\\\\\\\x0a\\\\xff\",\"mode\":\"echo\","
                          "\"addresses\":[\"[::1]:1\",\"unix:/a\"],\"active\":0,\"accepted\":0,"),
                 1);
    cr_expect_eq(count_of("\"last_reload\":{\"ok\":false,\"error\":\"one\\ntwo\"}}"), 1);

    write_all(stats_write_metrics);
    cr_expect_eq(count_of("\nculvert_uptime_seconds 3.000040\n"), 1);
    cr_expect_eq(count_of("\nculvert_stopping 1\n"), 1);
    cr_expect_eq(count_of(" counter\nculvert_copied_bytes_total 18446744073709551615\n"), 1);
    cr_expect_eq(count_of("_active{listener=\"a\\\"\\\\\\\\x0a\\\\xff\"} 0\n"), 1);
}
