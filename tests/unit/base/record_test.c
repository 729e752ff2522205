#include "base/record.h"

#include <criterion/criterion.h>
#include <string.h>

static char storage[512];

static const char *sample(enum log_format format) {
    struct buffer out = BUFFER_OVER(storage);
    struct record record = record_begin(&out, format);
    record_number(&record, "least", 0);
    record_number(&record, "most", UINT64_MAX);
    record_seconds(&record, "took", 2 * SECOND + 30 * MICROSECOND + 999);
    record_seconds(&record, "never", -1);
    record_text(&record, "name", "db");
    record_end(&record);
    return buffer_text(&out);
}

Test(record, fields_in_both_formats) {
    cr_expect_str_eq(sample(FORMAT_TEXT),
                     "least=0 most=18446744073709551615 took=2.000030 never=- name=db");
    cr_expect_str_eq(sample(FORMAT_JSON), "{\"least\":0,\"most\":18446744073709551615,"
                                          "\"took\":2.000030,\"never\":null,\"name\":\"db\"}");
}

static const char *as_text(const char *value) {
    struct buffer out = BUFFER_OVER(storage);
    struct record record = record_begin(&out, FORMAT_TEXT);
    record_text(&record, "k", value);
    return buffer_text(&out);
}

Test(record, a_value_cannot_pass_for_another_field_or_line) {
    cr_expect_str_eq(as_text(""), "k=\"\"");
    cr_expect_str_eq(as_text("-"), "k=\"-\"");
    cr_expect_str_eq(as_text("a b"), "k=\"a b\"");
    cr_expect_str_eq(as_text("id=7"), "k=\"id=7\"");
    cr_expect_str_eq(as_text("a\" id=7"), "k=\"a\\\" id=7\"");
    cr_expect_str_eq(as_text("a\\"), "k=\"a\\\\\"");
    cr_expect_str_eq(as_text("a\nb\xff"), "k=\"a\\\\x0ab\\\\xff\"");
}

Test(record, a_timestamp_is_utc_in_any_zone) {
    setenv("TZ", "ABC-9", 1);
    tzset();
    char text[TIMESTAMP_MAX];
    const time_t before = time(NULL);
    struct tm parts = {0};
    const char *rest = strptime(timestamp_format(text), "%FT%T.", &parts);
    cr_assert(rest, "%s", text);
    cr_expect(strspn(rest, "0123456789") == 3 && strcmp(rest + 3, "Z") == 0, "%s", text);
    cr_expect(timegm(&parts) >= before && timegm(&parts) <= time(NULL) + 1, "%s", text);
}
