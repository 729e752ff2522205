#include "ctl/table.h"

#include <criterion/criterion.h>
#include <string.h>

#include "unit/ctl/pages.h"

static const struct column columns[] = {
    {"NAME", COLUMN_NAME}, {"N", COLUMN_FIGURE}, {"NOTE", COLUMN_NAME}};

static void render(struct page *page, const char *const *cells) {
    cleanup_table struct table table = TABLE_OF(columns);
    for (; *cells; cells++)
        table_text(&table, *cells);
    table_render(&table, page);
}

static void expect_layout(struct page page, const char *const *cells, const char *expected) {
    render(&page, cells);
    cr_expect_str_eq(page_plain(&page), expected, "got:\n%s", page.text.data);
    page_free(&page);
}

TestSuite(table, .init = use_utf8);

Test(table, columns_align_by_what_the_terminal_shows) {
    expect_layout((struct page){.width = 40},
                  (const char *[]){"数据库", "5", "a", "e\xcc\x81", "100", "", NULL},
                  "NAME      N  NOTE\n"
                  "数据库    5  a\n"
                  "e\xcc\x81       100\n");
}

Test(table, a_long_name_stays_whole_and_its_row_goes_on_below) {
    expect_layout((struct page){.width = 20},
                  (const char *[]){"a-very-long-name", "1", "note", "db", "2", "ok", NULL},
                  "NAME          N NOTE\n"
                  "a-very-long-name\n"
                  "              1 note\n"
                  "db            2 ok\n");
}

Test(table, the_last_column_wraps_at_blanks) {
    expect_layout((struct page){.width = 18},
                  (const char *[]){"db", "1", "connection was refused", NULL},
                  "NAME N NOTE\n"
                  "db   1 connection\n"
                  "       was refused\n");
}

Test(table, clipping_keeps_both_ends) {
    expect_layout((struct page){.width = 16, .clip = true},
                  (const char *[]){"start-of-the-tail", "1", "ok", NULL},
                  "NAME      N NOTE\n"
                  "star…tail 1 ok\n");
}

Test(table, clipping_keeps_the_start_of_the_last_column) {
    expect_layout((struct page){.width = 18, .clip = true},
                  (const char *[]){"db", "1", "connection was refused", NULL},
                  "NAME N NOTE\n"
                  "db   1 connection…\n");
}

Test(table, control_characters_become_text) {
    expect_layout((struct page){.width = 40},
                  (const char *[]){"\033[2J\n", "1", "\x05\xc2\x9b", NULL},
                  "NAME         N  NOTE\n"
                  "\\x1b[2J\\x0a  1  \\x05\\xc2\\x9b\n");
}

static void random_name(struct buffer *name, unsigned *seed) {
    static const char *const pieces[] = {"a",        "bcdefgh", " ",    "数",
                                         "\xcc\x81", "\033",    "\xff", "😀"};
    buffer_clear(name);
    for (int count = rand_r(seed) % 40; count > 0; count--)
        buffer_puts(name, pieces[(size_t)rand_r(seed) % ARRAY_SIZE(pieces)]);
}

Test(table, any_names_fit_any_page) {
    unsigned seed = 1;
    cleanup_buffer struct buffer name = {0}, note = {0};
    for (int round = 0; round < 1000; round++) {
        cleanup_page struct page page = {.width = 20 + rand_r(&seed) % 90, .clip = round % 2};
        random_name(&name, &seed);
        random_name(&note, &seed);
        render(&page, (const char *[]){buffer_text(&name), "123", buffer_text(&note), NULL});
        const int lines = expect_page_fits(&page);
        if (page.clip && lines != 2)
            cr_assert_fail("a clipped row took more than a line:\n%s", page.text.data);
    }
}
