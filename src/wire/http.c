/* Requests: RFC 9112, sections 2 and 3. The syntax is http-parser's to judge. */
#include "wire/http.h"

#include <ctype.h>
#include <string.h>

#include "wire/host.h"

struct scan {
    struct http_progress *progress;
    const char *stream;
};

/* The parser reports a run in as many pieces as it arrived in. None starts at offset 0. */
static void extend(const struct scan *scan, struct http_span *span, const char *at, size_t length) {
    const uint32_t offset = (uint32_t)(at - scan->stream);
    *span = (struct http_span){span->start ?: offset, offset + (uint32_t)length};
}

static int on_target(http_parser *parser, const char *at, size_t length) {
    const struct scan *scan = parser->data;
    extend(scan, &scan->progress->target, at, length);
    return 0;
}

static int on_field(http_parser *parser, const char *at, size_t length) {
    const struct scan *scan = parser->data;
    struct http_progress *progress = scan->progress;
    if (progress->in_value)
        progress->field = (struct http_span){0};
    progress->in_value = false;
    extend(scan, &progress->field, at, length);
    return memchr(at, ' ', length) ? -1 : 0; /* servers differ on whether "Host :" is Host */
}

static int on_value(http_parser *parser, const char *at, size_t length) {
    const struct scan *scan = parser->data;
    struct http_progress *progress = scan->progress;
    const struct http_span field = progress->field;
    const bool is_new = !progress->in_value;
    progress->in_value = true;
    if (field.end - field.start != strlen("host") ||
        strncasecmp(scan->stream + field.start, "host", strlen("host")) != 0)
        return 0;
    /* A second Host is refused: the server might use a different one than the route did. */
    if (is_new && progress->has_host)
        return -1;
    progress->has_host = true;
    extend(scan, &progress->host, at, length);
    return 0;
}

static int on_head_complete(http_parser *parser) {
    const struct scan *scan = parser->data;
    scan->progress->is_complete = true;
    return -1; /* stops it before the body */
}

static bool is_token_character(char c) {
    return isalnum((uint8_t)c) || (c != '\0' && strchr("!#$%&'*+-.^_`|~", c));
}

static void feed(struct http_progress *progress, const char *data, size_t length) {
    static const http_parser_settings callbacks = {.on_url = on_target,
                                                   .on_header_field = on_field,
                                                   .on_header_value = on_value,
                                                   .on_headers_complete = on_head_complete};
    if (length > 0) /* none would mean the end of the stream */
        http_parser_execute(&progress->parser, &callbacks, data, length);
}

/*
 * The parser knows only a fixed set of methods, so it is told GET for any. CONNECT stays, since its
 * target has another form.
 */
static enum wire_result skip_method(struct http_progress *progress, const char *stream,
                                    size_t length) {
    for (; progress->parsed < length; progress->parsed++) {
        const char c = stream[progress->parsed];
        if (progress->parsed == progress->method_start && (c == '\r' || c == '\n'))
            progress->method_start++;
        else if (!is_token_character(c))
            break;
    }
    const size_t method_length = progress->parsed - progress->method_start;
    if (progress->parsed == length)
        return WIRE_MORE;
    if (method_length == 0 || stream[progress->parsed] != ' ')
        return WIRE_INVALID;
    const char *method =
        strncmp(stream + progress->method_start, "CONNECT ", method_length + 1) == 0 ? "CONNECT"
                                                                                     : "GET";
    http_parser_init(&progress->parser, HTTP_REQUEST);
    feed(progress, method, strlen(method));
    progress->has_method = true;
    return WIRE_DONE;
}

static void feed_up_to(struct http_progress *progress, const char *stream, size_t end) {
    struct scan scan = {progress, stream};
    progress->parser.data = &scan;
    feed(progress, stream + progress->parsed, end - progress->parsed);
    progress->parser.data = NULL;
    progress->parsed = (uint32_t)end;
}

/* A line without a version, which the parser takes for HTTP/0.9, could be any text protocol. */
static enum wire_result read_request_line(struct http_progress *progress, const char *stream,
                                          size_t length) {
    const enum wire_result result =
        progress->has_method ? WIRE_DONE : skip_method(progress, stream, length);
    if (result != WIRE_DONE)
        return result;
    const char *end = memchr(stream + progress->parsed, '\n', length - progress->parsed);
    feed_up_to(progress, stream, end ? (size_t)(end + 1 - stream) : length);
    if (HTTP_PARSER_ERRNO(&progress->parser) != HPE_OK || (end && progress->parser.http_major == 0))
        return WIRE_INVALID;
    progress->has_version = end != NULL;
    return end ? WIRE_DONE : WIRE_MORE;
}

/* `text` is "host" or "host:port", or with `is_url` a whole URL. */
static enum wire_result read_host(const char *text, size_t length, bool is_url,
                                  char name[static HOST_MAX + 1]) {
    char url[sizeof "x://[]:65535" + HOST_MAX + 1] = "x://";
    if (!is_url) {
        if (length >= sizeof url - strlen(url) || memchr(text, '@', length))
            return WIRE_INVALID;
        length -= text[length - 1] == ':'; /* a port may be empty, but not for the parser */
        length = (size_t)((char *)mempcpy(url + strlen(url), text, length) - url);
        text = url;
    }
    struct http_parser_url parts = {0};
    if (http_parser_parse_url(text, length, false, &parts) != 0 ||
        (!is_url && parts.field_set & ~(1 << UF_SCHEMA | 1 << UF_HOST | 1 << UF_PORT)))
        return WIRE_INVALID;
    return wire_copy_host((const uint8_t *)text + parts.field_data[UF_HOST].off,
                          parts.field_data[UF_HOST].len, name);
}

/* A target that names a host overrides the Host field, as it does for the server. */
static enum wire_result find_host(const struct http_progress *progress, const char *stream,
                                  char name[static HOST_MAX + 1]) {
    struct http_span span = progress->target;
    if (stream[span.start] != '/' && stream[span.start] != '*')
        return read_host(stream + span.start, span.end - span.start,
                         progress->parser.method != HTTP_CONNECT, name);
    span = progress->host;
    while (span.end > span.start && isblank((uint8_t)stream[span.end - 1]))
        span.end--;
    return span.end > span.start
               ? read_host(stream + span.start, span.end - span.start, false, name)
               : WIRE_DONE;
}

enum wire_result http_parse(struct http_progress *progress, const uint8_t *data, size_t length,
                            char name[static HOST_MAX + 1]) {
    const char *stream = (const char *)data;
    const size_t available = MIN(length, HTTP_HEAD_MAX);
    name[0] = '\0';
    if (!progress->has_version && read_request_line(progress, stream, available) == WIRE_INVALID)
        return WIRE_INVALID;
    if (progress->has_version)
        feed_up_to(progress, stream, available);
    if (progress->is_complete)
        return find_host(progress, stream, name);
    if (HTTP_PARSER_ERRNO(&progress->parser) != HPE_OK)
        return WIRE_INVALID;
    return length >= HTTP_HEAD_MAX ? WIRE_TOO_LONG : WIRE_MORE;
}
