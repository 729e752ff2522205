#include "ctl/table.h"

#include <string.h>

#include "base/text.h"

#define NAME_WIDTH_MIN 6
#define SCREEN_WIDTH 80

/* Where the next text goes. Blanks are written only before text, so none trail. */
struct cursor {
    struct page *page;
    int column;
};

void table_free(struct table *table) {
    buffer_free(&table->cells);
}

void table_styled(struct table *table, enum style style, const char *text) {
    buffer_append(&table->cells, &(char){(char)style}, 1);
    const size_t start = table->cells.length;
    text_escape(&table->cells, text, strlen(text));
    buffer_append(&table->cells, "", 1);
    if (table->cells.failed)
        return;
    int *width = &table->widths[table->cell_count++ % table->column_count];
    const int needed = glyphs_width(table->cells.data + start);
    *width = MAX(*width, needed);
}

void table_text(struct table *table, const char *text) {
    table_styled(table, STYLE_PLAIN, text);
}

void table_printf(struct table *table, enum style style, const char *format, ...) {
    cleanup_buffer struct buffer text = {0};
    va_list values;
    va_start(values, format);
    buffer_vprintf(&text, format, values);
    va_end(values);
    table->cells.failed |= text.failed;
    table_styled(table, style, buffer_text(&text));
}

void table_figure(struct table *table, struct human figure) {
    table_text(table, figure.text);
}

static int least_width(const struct table *table, size_t column) {
    const int heading = glyphs_width(table->columns[column].heading ?: "");
    return column == 0 ? MAX(heading, table->first_width_min) : heading;
}

static int total_width(const struct table *table, int gap) {
    int total = -gap;
    for (size_t i = 0; i < table->column_count; i++)
        total += table->widths[i] + gap;
    return total;
}

/* Chooses the widths, and returns the gap between columns. */
static int fit(struct table *table, const struct page *page) {
    for (size_t i = 0; i < table->column_count; i++)
        table->widths[i] = MIN(MAX(table->widths[i], least_width(table, i)), page->width);
    /* Gaps shrink before names, except after a label, and in `top`, whose columns must not move. */
    const bool keep_gaps = table->column_count == 2 || (page->clip && page->width >= SCREEN_WIDTH);
    const int gap = keep_gaps || total_width(table, 2) <= page->width ? 2 : 1;
    for (int excess = total_width(table, gap) - page->width; excess > 0; excess--) {
        int *widest = NULL;
        for (size_t i = 0; i < table->column_count; i++) {
            int *width = &table->widths[i];
            if (table->columns[i].kind == COLUMN_NAME && *width > NAME_WIDTH_MIN &&
                *width > least_width(table, i) && (!widest || *width > *widest))
                widest = width;
        }
        if (!widest)
            break;
        --*widest;
    }
    return gap;
}

static void end_line(struct cursor *cursor) {
    page_end_line(cursor->page);
    cursor->column = 0;
}

static void move_to(struct cursor *cursor, int column) {
    if (cursor->column > 0 && cursor->column >= column)
        end_line(cursor);
    page_pad(cursor->page, column - cursor->column);
    cursor->column = column;
}

/* Addresses and names differ at their ends, so their middle goes. Prose loses its end. */
static void put_clipped(struct cursor *cursor, enum style style, const char *text, int width,
                        bool is_prose) {
    const char *ellipsis = locale_is_utf8() ? "…" : "~";
    const size_t head = glyphs_fitting(text, is_prose ? width - 1 : (width - 1) / 2);
    const char *tail = text + head;
    int excess = glyphs_width(text) - width + 1;
    for (struct glyph glyph; excess > 0 && *tail; excess -= glyph.width, tail += glyph.length)
        glyph = glyph_at(tail);
    page_put_safe(cursor->page, style, text, head);
    page_put_safe(cursor->page, style, ellipsis, strlen(ellipsis));
    page_put_safe(cursor->page, style, tail, strlen(tail));
    cursor->column += width + excess;
}

/* Breaks at the page's edge, at a blank if there is one, and goes on under the same column. */
static void put_wrapped(struct cursor *cursor, enum style style, const char *text) {
    const int start = cursor->column;
    const int room = MAX(cursor->page->width - start, 2);
    for (size_t length; text[length = glyphs_fitting(text, room)];) {
        const char *blank = memrchr(text, ' ', length + 1);
        page_put_safe(cursor->page, style, text, blank ? (size_t)(blank - text) : length);
        text = blank ? blank + 1 : text + length;
        end_line(cursor);
        move_to(cursor, start);
    }
    page_put_safe(cursor->page, style, text, strlen(text));
    cursor->column += glyphs_width(text);
}

static void put_cell(struct cursor *cursor, const struct table *table, size_t column, int start,
                     enum style style, const char *text) {
    const int spare = table->widths[column] - glyphs_width(text);
    if (!*text)
        return;
    move_to(cursor, table->columns[column].kind == COLUMN_FIGURE ? start + spare : start);
    if (spare >= 0) {
        page_put_safe(cursor->page, style, text, strlen(text));
        cursor->column += table->widths[column] - spare;
    } else if (cursor->page->clip) {
        put_clipped(cursor, style, text, table->widths[column], column + 1 == table->column_count);
    } else {
        put_wrapped(cursor, style, text);
    }
}

void table_render(struct table *table, struct page *page) {
    page->text.failed |= table->cells.failed;
    const int gap = fit(table, page);
    int starts[TABLE_COLUMNS_MAX] = {0};
    for (size_t i = 1; i < table->column_count; i++)
        starts[i] = starts[i - 1] + table->widths[i - 1] + gap;

    struct cursor cursor = {.page = page};
    if (table->columns[0].heading) {
        for (size_t i = 0; i < table->column_count; i++)
            put_cell(&cursor, table, i, starts[i], STYLE_HEADING, table->columns[i].heading);
        end_line(&cursor);
    }
    const char *cell = table->cells.data;
    for (size_t i = 0, column = 0; i < table->cell_count; i++, cell += strlen(cell) + 1) {
        put_cell(&cursor, table, column, starts[column], (enum style)cell[0], cell + 1);
        if (++column == table->column_count || i + 1 == table->cell_count) {
            end_line(&cursor);
            column = 0;
        }
    }
}
