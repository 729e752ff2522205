/*
 * Numbers, durations, sizes and rates as users write them. A parser returns 0, or -EINVAL with the
 * reason in `errors`, which may be NULL. A formatter returns `text`, which parses back exactly.
 */
#pragma once

#include "base/buffer.h"
#include "base/clock.h"

#define UNIT_TEXT_MAX 48

/* Decimal digits only: no sign, no base prefix, and never a wrapped value. */
int number_parse(const char *text, uint64_t *number, struct buffer *errors);

/* "250ms", "1.5m", "1h30m"; "off", "false" and "0" give 0. At most ten years. */
int duration_parse(const char *text, nanos *duration, struct buffer *errors);
const char *duration_format(nanos duration, char text[static UNIT_TEXT_MAX]);

/* "500/s" */
int rate_parse(const char *text, uint64_t *per_second, struct buffer *errors);
const char *rate_format(uint64_t per_second, char text[static UNIT_TEXT_MAX]);

/* "10MiB/s" */
int bandwidth_parse(const char *text, uint64_t *bytes_per_second, struct buffer *errors);
const char *bandwidth_format(uint64_t bytes_per_second, char text[static UNIT_TEXT_MAX]);
