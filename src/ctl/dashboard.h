/* The layout of `top`, apart from any terminal. */
#pragma once

#include "ctl/activity.h"
#include "ctl/page.h"

/*
 * Fills a clipping page with `height` lines or fewer, or with its top lines if that is too few.
 * `problem`, unless empty, says why the figures are old.
 */
void dashboard_render(struct page *page, int height, const struct activity *activity,
                      const char *socket_path, const char *problem);
