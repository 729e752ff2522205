#include "base/json.h"

#include <criterion/criterion.h>

/* Consumes the value. */
static const char *written(json_t *value) {
    static char storage[256];
    struct buffer out = BUFFER_OVER(storage);
    json_write(&out, value);
    json_decref(value);
    return out.failed ? "failed" : buffer_text(&out);
}

Test(json, any_bytes_become_a_string) {
    cr_expect_str_eq(written(json_text(NULL)), "null");
    cr_expect_str_eq(written(json_text("")), "\"\"");
    cr_expect_str_eq(written(json_text("caf\xc3\xa9")), "\"caf\xc3\xa9\"");
    cr_expect_str_eq(written(json_text("\xc3(\x1b[2J")), "\"\\\\xc3(\\\\x1b[2J\"");
}

Test(json, exact_text_is_a_string_or_its_bytes) {
    static const char *const cases[][2] = {
        {"\"\"", ""}, {"\"caf\xc3\xa9\\n\"", "caf\xc3\xa9\n"}, {"[99, 97, 102, 233]", "caf\xe9"}};
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        cleanup_json json_t *value = json_loads(cases[i][0], JSON_DECODE_ANY, NULL);
        cleanup_free char *text = json_exact_value(value);
        cr_expect_str_eq(text, cases[i][1]);
    }
    cr_expect_null(json_exact_value(json_null()));
}

Test(json, a_paragraph_keeps_only_its_line_breaks) {
    cr_expect_str_eq(written(json_paragraph("a\r\nb\n")), "\"a\\\\x0d\\nb\"");
}

Test(json, lines_become_an_array) {
    cr_expect_str_eq(written(json_lines("")), "[]");
    cr_expect_str_eq(written(json_lines("a\n\nb\n")), "[\"a\",\"\",\"b\"]");
    cr_expect_str_eq(written(json_lines("a\nb")), "[\"a\",\"b\"]");
}

Test(json, a_value_is_one_line_with_short_numbers) {
    json_t *object = json_pack("{sf s[ib]}", "a", 0.1, "b", 1, true);
    cr_expect_str_eq(written(object), "{\"a\":0.1,\"b\":[1,true]}");
}

Test(json, a_failure_anywhere_reaches_the_end) {
    json_t *array = json_array();
    json_push(&array, NULL);
    json_push(&array, json_string("after the failure"));
    cr_expect_str_eq(written(json_pack("{so si}", "array", array, "more", 1)), "failed");
}
