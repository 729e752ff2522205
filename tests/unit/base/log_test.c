#include "base/log.h"

#include <limits.h>
#include <string.h>

#include "base/json.h"
#include "base/sink.h"
#include "support/wait.h"
#include "unit/fixtures.h"

#define STAMP_LENGTH (sizeof "2027-01-02T03:04:05.678Z " - 1)

TestSuite(log, .init = capture_stderr);

/* What was logged, without the timestamps. */
static const char *messages(void) {
    static char storage[KIB];
    struct buffer out = BUFFER_OVER(storage);
    for (const char *line = captured_stderr(); *line; line = strchr(line, '\n') + 1)
        buffer_append(&out, line + STAMP_LENGTH, strcspn(line, "\n") + 1 - STAMP_LENGTH);
    return buffer_text(&out);
}

Test(log, the_level_decides_what_is_written) {
    log_write(LEVEL_DEBUG, "hidden by default");
    log_info("number %d", 1);
    log_set_level(LEVEL_WARNING);
    log_info("hidden now");
    log_warning("two");
    log_error("three");
    cr_expect_str_eq(messages(), "info number 1\nwarning two\nerror three\n");
}

Test(log, a_value_cannot_start_a_line_or_drive_the_terminal) {
    log_info("from %s", "a\nerror \x1b[2J");
    cr_expect_str_eq(messages(), "info from a\\x0aerror \\x1b[2J\n");
}

Test(log, each_line_of_a_text_is_a_message) {
    log_lines(LEVEL_ERROR, "reload: ", "one\ntwo\n");
    cr_expect_str_eq(messages(), "error reload: one\nerror reload: two\n");
}

Test(log, the_worst_message_is_one_json_line_that_a_pipe_takes_whole) {
    char message[8 * KIB] = "";
    memset(message, '\x01', sizeof message - 1);
    log_set_format(FORMAT_JSON);
    cr_assert_eq(log_start(), 0);
    log_warning("%s", message);
    sink_flush(log_sink(), clock_now() + PATIENCE_SECONDS * SECOND);

    const char *line = captured_stderr();
    cr_expect_leq(strlen(line), PIPE_BUF);
    cr_expect_eq(strcspn(line, "\n") + 1, strlen(line));
    cleanup_json json_t *record = json_loads(line, 0, NULL);
    const char *time, *level, *text;
    cr_assert_eq(
        json_unpack(record, "{ss,ss,ss!}", "time", &time, "level", &level, "message", &text), 0);
    cr_expect_str_eq(level, "warning");
    cr_expect_eq(strncmp(text, "\\x01\\x01", 8), 0);
}

Test(log, a_limited_warning_speaks_once_per_call_site) {
    for (int i = 0; i < 100; i++) {
        log_warning_every(HOUR, "here %d", i);
        log_warning_once("there %d", i);
    }
    cr_expect_str_eq(messages(), "warning here 0\nwarning there 0\n");
}

Test(log, a_limited_warning_speaks_again_after_its_period) {
    _Atomic nanos next = 0;
    cr_assert(log_is_due(&next, MILLISECOND));
    eventually(log_is_due(&next, HOUR));
    cr_expect(!log_is_due(&next, HOUR));
}
