/*
 * Aligned columns that fit a page. When they cannot, the widest columns of names shrink: a name
 * that is then too wide is still printed whole, and its row goes on in place on the next line.
 */
#pragma once

#include "base/human.h"
#include "ctl/page.h"

#define TABLE_COLUMNS_MAX 12

enum column_kind {
    COLUMN_NAME,   /* text of any length */
    COLUMN_WORD,   /* short text, which never shrinks */
    COLUMN_FIGURE, /* the same, aligned to the right */
};

struct column {
    const char *heading; /* NULL in the first column leaves the row of headings out */
    enum column_kind kind;
};

struct table {
    const struct column *columns;
    size_t column_count;
    int first_width_min; /* lines up the second columns of several tables */
    int widths[TABLE_COLUMNS_MAX];
    struct buffer cells; /* each is a style's byte, then escaped text and a NUL */
    size_t cell_count;
};

#define TABLE_OF(array) ((struct table){.columns = (array), .column_count = ARRAY_SIZE(array)})
#define cleanup_table cleanup(table_free)

void table_free(struct table *table);

/* These add the next cell, row by row, and escape it. */
void table_styled(struct table *table, enum style style, const char *text);
void table_text(struct table *table, const char *text);
void table_printf(struct table *table, enum style style, const char *format, ...) printf_like(3, 4);
void table_figure(struct table *table, struct human figure);

void table_render(struct table *table, struct page *page);
