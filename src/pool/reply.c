#include "pool/reply.h"

#include <ctype.h>
#include <stdio.h>

#define EXCERPT_MAX 48
#define STATUS_OFFSET (sizeof "HTTP/1.1 " - 1)
#define STATUS_END (STATUS_OFFSET + 3)

/* The final status code, past any interim 1xx replies; 0 if more is needed; -1 if not HTTP. */
static int http_status(const char *text) {
    for (;;) {
        if (strnlen(text, STATUS_END) < STATUS_END)
            return 0;
        const unsigned char *code = (const unsigned char *)text + STATUS_OFFSET;
        if (strncmp(text, "HTTP/1.", 7) != 0 || code[-1] != ' ' || code[0] == '0' ||
            !isdigit(code[0]) || !isdigit(code[1]) || !isdigit(code[2]))
            return -1;
        if (code[0] != '1')
            return (code[0] - '0') * 100 + (code[1] - '0') * 10 + (code[2] - '0');
        text = strstr(text, "\r\n\r\n");
        if (!text)
            return 0;
        text += 4;
    }
}

static enum reply_verdict reject(const struct buffer *reply, const char *fault,
                                 char cause[static CAUSE_MAX]) {
    const char *text = buffer_text(reply);
    const size_t length = MIN(strcspn(text, "\r\n"), EXCERPT_MAX);
    if (reply->length == 0)
        snprintf(cause, CAUSE_MAX, "the server closed the connection without a reply");
    else
        snprintf(cause, CAUSE_MAX, "the reply %s; it starts \"%.*s\"", fault, (int)length, text);
    return REPLY_BAD;
}

enum reply_verdict reply_judge(const struct check_config *check, const struct buffer *reply,
                               bool is_over, char cause[static CAUSE_MAX]) {
    const bool is_final = is_over || reply->length >= REPLY_MAX;
    snprintf(cause, CAUSE_MAX, "the reply has the expected text");
    if (check->http) {
        const int status = http_status(buffer_text(reply));
        if (status == 0 && !is_final)
            return REPLY_INCOMPLETE;
        if (status <= 0)
            return reject(reply, "is not HTTP", cause);
        snprintf(cause, CAUSE_MAX, "HTTP status %d", status);
        if (status >= 400)
            return REPLY_BAD;
    }
    if (check->expect.length == 0 ||
        memmem(buffer_text(reply), reply->length, check->expect.data, check->expect.length))
        return REPLY_GOOD;
    return is_final ? reject(reply, "lacks the expected text", cause) : REPLY_INCOMPLETE;
}
