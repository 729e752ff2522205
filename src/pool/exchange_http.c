/* An HTTP check: one GET, judged by its final status and then by its decoded body. */
#include "pool/exchange.h"

#define SKIP_BODY 1 /* as a result of on_headers_complete */

static void request(struct exchange *exchange) {
    http_parser *parser = &exchange->http.parser;
    http_parser_init(parser, HTTP_RESPONSE);
    parser->data = exchange;
    parser->lenient_http_headers = 1; /* nothing is forwarded, so odd headers do no harm */
    buffer_printf(&exchange->output,
                  "GET %s HTTP/1.1\r\nHost: %s\r\nUser-Agent: culvert\r\nConnection: close\r\n\r\n",
                  exchange->check->http, exchange->authority);
}

static bool is_healthy_status(const struct check_config *check, unsigned status) {
    for (size_t i = 0; i < check->status_count; i++)
        if (check->status[i] == status)
            return true;
    return check->status_count == 0 && status < 400;
}

/* The parser has a status from its third digit on, so a slow head does not delay the result. */
static void judge_status(struct exchange *exchange) {
    const http_parser *parser = &exchange->http.parser;
    const unsigned status = parser->status_code;
    if (exchange->http.status != 0 || parser->http_major != 1 || status < 200)
        return;
    exchange->http.status = status;
    if (!is_healthy_status(exchange->check, status))
        exchange_conclude(exchange, EXCHANGE_FAILED, "HTTP status %u", status);
    else if (exchange->check->expect.length == 0)
        exchange_conclude(exchange, EXCHANGE_HEALTHY, "HTTP status %u", status);
}

static void end(struct exchange *exchange) {
    if (exchange->http.status == 0)
        exchange_reject(exchange, "the reply is not HTTP");
    else if (!exchange->http.has_head)
        exchange_reject(exchange, "the reply ends before its body");
    else
        exchange_reject(exchange, "the body lacks the expected text");
}

static int on_headers_complete(http_parser *parser) {
    struct exchange *exchange = parser->data;
    const unsigned status = parser->status_code;
    judge_status(exchange);
    if (status / 100 == 1)
        return SKIP_BODY;
    if (exchange->http.status == 0)
        return -1;
    exchange->http.has_head = true;
    exchange->excerpt_length = 0; /* from here on, it is the body that a cause quotes */
    return status == HTTP_STATUS_NO_CONTENT || status == HTTP_STATUS_NOT_MODIFIED ? SKIP_BODY : 0;
}

static int on_body(http_parser *parser, const char *data, size_t length) {
    struct exchange *exchange = parser->data;
    exchange_keep_excerpt(exchange, data, length);
    if (reply_search_feed(&exchange->expect, data, length))
        exchange_conclude(exchange, EXCHANGE_HEALTHY, "HTTP status %u", exchange->http.status);
    return 0;
}

static int on_message_complete(http_parser *parser) {
    struct exchange *exchange = parser->data;
    if (exchange->http.has_head) {
        end(exchange);
        exchange->is_finished = true;
    }
    return 0;
}

static size_t parse(struct exchange *exchange, const char *data, size_t length) {
    static const http_parser_settings callbacks = {.on_headers_complete = on_headers_complete,
                                                   .on_body = on_body,
                                                   .on_message_complete = on_message_complete};
    http_parser *parser = &exchange->http.parser;
    if (!exchange->http.has_head)
        exchange_keep_excerpt(exchange, data, length);
    const size_t used = http_parser_execute(parser, &callbacks, data, length);
    judge_status(exchange);
    if (parser->http_errno == HPE_OK)
        return used;
    if (exchange->http.status == 0)
        end(exchange);
    else
        exchange_conclude(exchange, EXCHANGE_FAILED, "the reply is not valid HTTP: %s",
                          http_errno_description(parser->http_errno));
    exchange->is_finished = true;
    return length;
}

const struct protocol protocol_http = {.request = request, .parse = parse, .end = end};
