#include "ctl/page.h"

#include <langinfo.h>
#include <limits.h>
#include <string.h>

#include "base/text.h"

static const char *const style_codes[STYLE_END] = {
    [STYLE_PLAIN] = "\033[0m",  [STYLE_HEADING] = "\033[1m",  [STYLE_STRONG] = "\033[1m",
    [STYLE_GOOD] = "\033[32m",  [STYLE_WARNING] = "\033[33m", [STYLE_BAD] = "\033[31m",
    [STYLE_GRAPH] = "\033[36m",
};

void page_free(struct page *page) {
    buffer_free(&page->text);
}

/* Every styled run ends with a return to plain. */
static void mark(struct page *page, enum style run, enum style next) {
    if (run != STYLE_PLAIN)
        buffer_append(&page->text, &(char){(char)next}, 1);
}

void page_put(struct page *page, enum style style, const char *text) {
    mark(page, style, style);
    text_escape(&page->text, text, strlen(text));
    mark(page, style, STYLE_PLAIN);
}

void page_put_safe(struct page *page, enum style style, const char *text, size_t length) {
    mark(page, style, style);
    buffer_append(&page->text, text, length);
    mark(page, style, STYLE_PLAIN);
}

void page_put_lines(struct page *page, const char *text) {
    while (*text) {
        const size_t length = strcspn(text, "\n");
        text_escape(&page->text, text, length);
        page_end_line(page);
        text += length + (text[length] == '\n');
    }
}

void page_pad(struct page *page, int columns) {
    static const char blanks[] = "                ";
    for (const int most = sizeof blanks - 1; columns > 0; columns -= most)
        buffer_append(&page->text, blanks, (size_t)MIN(columns, most));
}

void page_end_line(struct page *page) {
    buffer_puts(&page->text, "\n");
}

int page_print(const struct page *page, FILE *stream) {
    if (page->text.failed)
        return -ENOMEM;
    const bool colour = colour_wanted(stream);
    for (const char *text = buffer_text(&page->text); *text; text++) {
        const unsigned char byte = (unsigned char)*text;
        if (byte >= STYLE_END)
            putc_unlocked(byte, stream);
        else if (colour)
            fputs(style_codes[byte], stream);
    }
    return fflush(stream) == 0 && !ferror(stream) ? 0 : -errno;
}

bool colour_wanted(FILE *stream) {
    return isatty(fileno(stream)) && !*(getenv("NO_COLOR") ?: "") &&
           strcmp(getenv("TERM") ?: "dumb", "dumb") != 0;
}

bool locale_is_utf8(void) {
    return strcmp(nl_langinfo(CODESET), "UTF-8") == 0;
}

static struct glyph decode_glyph(const char *text) {
    struct glyph glyph;
    glyph.length = mbrtowc(&glyph.character, text, strnlen(text, MB_LEN_MAX), &(mbstate_t){0});
    if (glyph.length > MB_LEN_MAX)
        return (struct glyph){'?', 1, 1};
    glyph.width = wcwidth(glyph.character);
    return glyph.width < 0 ? (struct glyph){'?', glyph.length, 1} : glyph;
}

struct glyph glyph_at(const char *text) {
    return (unsigned char)*text < 0x80 ? (struct glyph){*text, 1, 1} : decode_glyph(text);
}

int glyphs_width(const char *text) {
    int width = 0;
    while (*text) {
        const struct glyph glyph = glyph_at(text);
        width += glyph.width;
        text += glyph.length;
    }
    return width;
}

size_t glyphs_fitting(const char *text, int width) {
    size_t length = 0;
    while (text[length]) {
        const struct glyph glyph = glyph_at(text + length);
        width -= glyph.width;
        if (width < 0)
            break;
        length += glyph.length;
    }
    return length;
}
