/* What the tests of culvertctl's output share. */
#pragma once

#include <jansson.h>

#include "ctl/page.h"

/* A suite's `.init`. */
void use_utf8(void);

/* Parses JSON that is written with single quotes. */
json_t *json_of(const char *format, ...) printf_like(1, 2);

/* Strips the page's styles, and returns its text. */
const char *page_plain(struct page *page);

/* Checks each line's width and that none holds a control character. Returns how many there are. */
int expect_page_fits(struct page *page);

void expect_page_has(struct page *page, const char *text);
