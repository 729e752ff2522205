/*
 * Output on its way to the terminal: lines of escaped text, with a style's value as a byte
 * wherever the style changes. Escaping leaves no such byte in text from the daemon.
 */
#pragma once

#include <stdio.h>
#include <wchar.h>

#include "base/buffer.h"

#define PAGE_WIDTH 100

enum style {
    STYLE_PLAIN = 1,
    STYLE_HEADING,
    STYLE_STRONG,
    STYLE_GOOD,
    STYLE_WARNING,
    STYLE_BAD,
    STYLE_GRAPH,
    STYLE_END,
};

struct page {
    struct buffer text;
    int width;
    bool clip; /* cut what is too wide, where a page otherwise continues on the next line */
};

#define cleanup_page cleanup(page_free)

void page_free(struct page *page);

/* Appends text from anywhere, escaped. */
void page_put(struct page *page, enum style style, const char *text);

/* Appends text that is already escaped. */
void page_put_safe(struct page *page, enum style style, const char *text, size_t length);

/* Appends a line for each line of `text`, escaped and not wrapped. */
void page_put_lines(struct page *page, const char *text);

void page_pad(struct page *page, int columns);
void page_end_line(struct page *page);

/* Returns 0 or -errno. */
int page_print(const struct page *page, FILE *stream);

bool colour_wanted(FILE *stream);
bool locale_is_utf8(void);

/* One character. What the locale cannot show is a question mark for each byte. */
struct glyph {
    wchar_t character;
    size_t length;
    int width;
};

struct glyph glyph_at(const char *text);
int glyphs_width(const char *text);

/* The length in bytes of the longest start of `text` that fits `width` columns. */
size_t glyphs_fitting(const char *text, int width);
