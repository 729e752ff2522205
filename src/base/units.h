/*
 * Numbers, durations, sizes and rates as users spell them. A parser returns NULL, or a constant
 * sentence that says what is accepted. A formatter returns `text`, which parses back exactly.
 */
#pragma once

#include "base/clock.h"
#include "base/util.h"

#define UNIT_TEXT_MAX 48

/* Decimal digits only: no sign, no base prefix, and never a wrapped value. */
const char *number_parse(const char *text, uint64_t *number);

/* "250ms", "1.5m", "1h30m"; "off", "false" and "0" give 0. At most ten years. */
const char *duration_parse(const char *text, nanos *duration);
const char *duration_format(nanos duration, char text[static UNIT_TEXT_MAX]);

/* "500/s" */
const char *rate_parse(const char *text, uint64_t *per_second);
const char *rate_format(uint64_t per_second, char text[static UNIT_TEXT_MAX]);

/* "10MiB/s" */
const char *bandwidth_parse(const char *text, uint64_t *bytes_per_second);
const char *bandwidth_format(uint64_t bytes_per_second, char text[static UNIT_TEXT_MAX]);
