/* Searching a server's reply as it arrives, and quoting it without the check's secrets. Pure. */
#pragma once

#include "config/config.h"

#define REPLY_QUOTE_MAX 112

/* Takes time in proportion to the reply, however that is split (Knuth-Morris-Pratt). */
struct reply_search {
    struct config_bytes wanted;
    size_t *fallback; /* for each length matched, the length that is left after a mismatch */
    size_t matched;
};

/* Returns 0 or -ENOMEM. */
int reply_search_init(struct reply_search *search, struct config_bytes wanted);
void reply_search_free(struct reply_search *search);

/* Takes the next bytes. Returns whether the wanted ones have occurred by now. */
bool reply_search_feed(struct reply_search *search, const char *data, size_t length);

/*
 * The first line of `text`, up to any echo of `password`, `send` or the query of `http`. Returns
 * `quote`. Control characters are left for the log and for JSON to escape.
 */
const char *reply_quote(const struct check_config *check, const char *text, size_t length,
                        char quote[static REPLY_QUOTE_MAX]);
