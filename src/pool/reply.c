#include "pool/reply.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>

#define EXCERPT_MAX 48
#define ECHO_LENGTH 5 /* with 4, sending "AUTH" would hide "-NOAUTH" */
#define STATUS_OFFSET (sizeof "HTTP/1.1 " - 1)
#define STATUS_END (STATUS_OFFSET + 3)

/* The final status code, past any interim 1xx replies; 0 if more is needed; or -EPROTO. */
static int http_status(const char *text) {
    for (;;) {
        if (strnlen(text, STATUS_END) < STATUS_END)
            return 0;
        const unsigned char *code = (const unsigned char *)text + STATUS_OFFSET;
        if (strncmp(text, "HTTP/1.", 7) != 0 || code[-1] != ' ' || code[0] == '0' ||
            !isdigit(code[0]) || !isdigit(code[1]) || !isdigit(code[2]))
            return -EPROTO;
        if (code[0] != '1')
            return (code[0] - '0') * 100 + (code[1] - '0') * 10 + (code[2] - '0');
        text = strstr(text, "\r\n\r\n");
        if (!text)
            return 0;
        text += 4;
    }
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
 * How much of `text` is safe to show: all before the first token that may echo `check.send` or the
 * query of `check.http`. A server may quote, split or truncate a password, so a token counts if any
 * word in it was sent, or any ECHO_LENGTH bytes of it were.
 */
static size_t length_before_echo(const struct check_config *check, const char *text,
                                 size_t length) {
    const char *secret = check->http ? strchrnul(check->http, '?') : check->send.data;
    const size_t secret_length = check->http ? strlen(secret) : check->send.length;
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

static enum reply_verdict reject(const struct check_config *check, const struct buffer *reply,
                                 const char *problem, char cause[static CAUSE_MAX]) {
    const char *text = buffer_text(reply);
    const size_t length = MIN(strcspn(text, "\r\n"), EXCERPT_MAX);
    const size_t shown = length_before_echo(check, text, length);
    if (reply->length == 0)
        snprintf(cause, CAUSE_MAX, "the server closed the connection without a reply");
    else
        snprintf(cause, CAUSE_MAX, "the reply %s; it starts \"%.*s%s\"", problem, (int)shown, text,
                 shown < length ? "[redacted]" : "");
    return REPLY_BAD;
}

enum reply_verdict reply_judge(const struct check_config *check, const struct buffer *reply,
                               bool at_end, char cause[static CAUSE_MAX]) {
    const bool is_final = at_end || reply->length >= REPLY_MAX;
    snprintf(cause, CAUSE_MAX, "the reply has the expected text");
    if (check->http) {
        const int status = http_status(buffer_text(reply));
        if (status == 0 && !is_final)
            return REPLY_INCOMPLETE;
        if (status <= 0)
            return reject(check, reply, "is not HTTP", cause);
        snprintf(cause, CAUSE_MAX, "HTTP status %d", status);
        if (status >= 400)
            return REPLY_BAD;
    }
    if (check->expect.length == 0 ||
        memmem(buffer_text(reply), reply->length, check->expect.data, check->expect.length))
        return REPLY_GOOD;
    return is_final ? reject(check, reply, "lacks the expected text", cause) : REPLY_INCOMPLETE;
}
