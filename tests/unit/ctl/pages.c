#include "unit/ctl/pages.h"

#include <criterion/criterion.h>
#include <locale.h>
#include <string.h>

#include "base/text.h"

void use_utf8(void) {
    cr_assert(setlocale(LC_CTYPE, "C.UTF-8"));
}

json_t *json_of(const char *format, ...) {
    cleanup_buffer struct buffer text = {0};
    va_list values;
    va_start(values, format);
    buffer_vprintf(&text, format, values);
    va_end(values);
    for (char *quote = text.data; (quote = strchr(quote, '\''));)
        *quote = '"';
    json_t *json = json_loads(text.data, 0, NULL);
    cr_assert(json, "not JSON: %s", text.data);
    return json;
}

const char *page_plain(struct page *page) {
    struct buffer *text = &page->text;
    cr_assert(!text->failed && text->data);
    size_t kept = 0;
    for (size_t i = 0; i < text->length; i++)
        if ((unsigned char)text->data[i] >= STYLE_END)
            text->data[kept++] = text->data[i];
    text->data[text->length = kept] = '\0';
    return text->data;
}

int expect_page_fits(struct page *page) {
    cleanup_free char *copy = strdup(page_plain(page));
    int count = 0;
    for (char *rest = copy, *line; (line = strsep(&rest, "\n")) && rest; count++)
        if (glyphs_width(line) > page->width ||
            text_printable_length(line, strlen(line)) != strlen(line))
            cr_assert_fail("line %d does not suit %d columns:\n%s", count + 1, page->width,
                           page->text.data);
    return count;
}

void expect_page_has(struct page *page, const char *text) {
    cr_expect(strstr(page_plain(page), text), "no \"%s\" in:\n%s", text, page->text.data);
}
