#include "base/text.h"

#include <criterion/criterion.h>
#include <string.h>

Test(text, escaping) {
    const char *const cases[][2] = {
        {"caf\xc3\xa9 \xf0\x9f\x8c\x8a", "caf\xc3\xa9 \xf0\x9f\x8c\x8a"},
        {"a\r\n\x1b[0m\x7f", "a\\x0d\\x0a\\x1b[0m\\x7f"},
        {"\xc2\x9b", "\\xc2\\x9b"},                   /* a terminal's CSI */
        {"\xe2\x80\xae", "\\xe2\\x80\\xae"},          /* right-to-left override */
        {"\xc0\xaf", "\\xc0\\xaf"},                   /* an overlong slash */
        {"\xed\xa0\x80", "\\xed\\xa0\\x80"},          /* a surrogate */
        {"\xf4\x90\x80\x80", "\\xf4\\x90\\x80\\x80"}, /* past the last character */
        {"\xe2\x82", "\\xe2\\x82"},
        {"\xe9t\xe9", "\\xe9t\\xe9"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        cleanup_buffer struct buffer out = {0};
        text_escape(&out, cases[i][0], strlen(cases[i][0]));
        cr_assert_str_eq(out.data, cases[i][1]);
    }
}

Test(text, escaping_goes_by_length) {
    cleanup_buffer struct buffer out = {0};
    text_escape(&out, "a\0\xc3\xa9", 3);
    cr_assert_str_eq(out.data, "a\\x00\\xc3");
}

Test(text, nearest_word) {
    const char *const words[] = {"listen", "listeners", "to", "idle", "read_idle", "timeouts"};
    const char *const cases[][2] = {
        {"lisen", "listen"},        {"listener", "listeners"}, {"ilde", "idle"}, {"TO", "to"},
        {"read-idle", "read_idle"}, {"timeout", "timeouts"},   {"port", "-"},    {"", "-"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        cr_assert_str_eq(text_nearest(cases[i][0], words, ARRAY_SIZE(words)) ?: "-", cases[i][1]);

    char long_word[200] = "";
    memset(long_word, 'a', sizeof long_word - 1);
    cr_assert_null(text_nearest(long_word, (const char *[]){long_word + 1}, 1));
}
