#include "upgrade/verdict.h"

#include <criterion/criterion.h>
#include <errno.h>

#include "unit/saving.h"

static struct state_writer writer = {.fd = -1};
static struct verdict got;

static int round_trip(struct verdict verdict) {
    buffer_clear(&writer.out);
    state_put_text(&writer, STATE_SOCKET, "");
    verdict_write(&verdict, &writer);
    return verdict_read(&got, written_by(&writer));
}

Test(verdict, it_round_trips_with_the_records_before_it) {
    cr_assert_eq(round_trip((struct verdict){.version = "2.0",
                                             .config = "text",
                                             .access_log = "/log",
                                             .threads = {4, 2},
                                             .descriptors = 11}),
                 0);
    cr_expect_str_eq(got.version, "2.0");
    cr_expect_str_eq(got.config, "text");
    cr_expect_str_eq(got.access_log, "/log");
    cr_expect(got.threads.workers == 4 && got.threads.bosses == 2 && got.descriptors == 11);
    cr_expect_eq(state_count(&got.reader, STATE_SOCKET), 1);
}

Test(verdict, it_needs_a_version_a_file_and_a_worker) {
    cr_expect_eq(round_trip((struct verdict){.config = "", .threads.workers = 1}), -EBADMSG);
    cr_expect_eq(round_trip((struct verdict){.version = "2", .threads.workers = 1}), -EBADMSG);
    cr_expect_eq(round_trip((struct verdict){.version = "2", .config = ""}), -EBADMSG);
}

Test(verdict, output_that_is_cut_short_or_is_no_verdict_is_refused) {
    cr_assert_eq(round_trip((struct verdict){.version = "2", .config = "", .threads.workers = 1}),
                 0);
    cr_expect_null(got.access_log);
    while (writer.out.length-- > 0)
        cr_expect_eq(verdict_read(&got, written_by(&writer)), -EBADMSG);
    cr_expect_eq(verdict_read(&got, (struct state_record){"usage: true\n", 12}), -EBADMSG);
}
