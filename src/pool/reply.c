#include "pool/reply.h"

#include <ctype.h>
#include <stdio.h>

#define ECHO_LENGTH 5 /* with 4, sending "AUTH" would hide "-NOAUTH" */
#define REDACTED "[redacted]"

static size_t extend_match(const struct reply_search *search, size_t matched, char next) {
    while (matched > 0 && search->wanted.data[matched] != next)
        matched = search->fallback[matched];
    return matched + (search->wanted.data[matched] == next);
}

int reply_search_init(struct reply_search *search, struct config_bytes wanted) {
    *search = (struct reply_search){wanted, calloc(wanted.length + 1, sizeof(size_t)), 0};
    if (!search->fallback)
        return -ENOMEM;
    for (size_t i = 1; i < wanted.length; i++)
        search->fallback[i + 1] = extend_match(search, search->fallback[i], wanted.data[i]);
    return 0;
}

void reply_search_free(struct reply_search *search) {
    free(take_pointer(search->fallback));
}

bool reply_search_feed(struct reply_search *search, const char *data, size_t length) {
    for (size_t i = 0; i < length && search->matched < search->wanted.length; i++)
        search->matched = extend_match(search, search->matched, data[i]);
    return search->matched == search->wanted.length;
}

static bool starts_word(const char *text, size_t at) {
    return at == 0 || !isalnum((unsigned char)text[at - 1]);
}

/*
 * Ignores case, which a server may change. A short part counts only where a word starts, so the
 * "in" of "PING" does not. `part` has no NUL.
 */
static bool occurs_in(const char *secret, size_t secret_length, const char *part, size_t length) {
    for (size_t at = 0; at + length <= secret_length; at++)
        if (strncasecmp(secret + at, part, length) == 0 &&
            (length >= ECHO_LENGTH || starts_word(secret, at)))
            return true;
    return false;
}

/*
 * How much of `text` is safe to show: all before the first token that may echo the secret. A
 * server may quote, split or truncate a password, so a token counts if any
 * word in it was sent, or any ECHO_LENGTH bytes of it were.
 */
static size_t length_before_echo(const struct check_config *check, const char *text,
                                 size_t length) {
    const char *own = check->http ?: check->password;
    const char *secret = own ?: check->send.data;
    const size_t secret_length = own ? strlen(own) : check->send.length;
    for (size_t token = 0, end; token < length; token = end + 1) {
        end = MIN(token + strcspn(text + token, " "), length);
        const size_t window = MIN(end - token, ECHO_LENGTH);
        for (size_t at = token; at < end; at++) {
            size_t run = 0;
            if (starts_word(text, at))
                while (at + run < end && isalnum((unsigned char)text[at + run]))
                    run++;
            if ((run > 0 && occurs_in(secret, secret_length, text + at, run)) ||
                (at + window <= end && occurs_in(secret, secret_length, text + at, window)))
                return token;
        }
    }
    return length;
}

const char *reply_quote(const struct check_config *check, const char *text, size_t length,
                        char quote[static REPLY_QUOTE_MAX]) {
    snprintf(quote, REPLY_QUOTE_MAX, "%.*s", (int)MIN(length, REPLY_QUOTE_MAX - sizeof REDACTED),
             text);
    const size_t line = strcspn(quote, "\r\n");
    const size_t shown = length_before_echo(check, quote, line);
    strcpy(quote + shown, shown < line ? REDACTED : "");
    return quote;
}
