/* A check without a protocol: a connect, and `send` and `expect` if they are set. */
#include "pool/exchange.h"

static void request(struct exchange *exchange) {
    buffer_append(&exchange->output, exchange->check->send.data, exchange->check->send.length);
    exchange->is_finished = exchange->check->expect.length == 0;
}

static size_t parse(struct exchange *exchange, const char *data, size_t length) {
    exchange_keep_excerpt(exchange, data, length);
    if (reply_search_feed(&exchange->expect, data, length)) {
        exchange_conclude(exchange, EXCHANGE_HEALTHY, "the reply has the expected text");
        exchange->is_finished = true;
    }
    return length;
}

static void end(struct exchange *exchange) {
    exchange_reject(exchange, "the reply lacks the expected text");
}

const struct protocol protocol_tcp = {.request = request, .parse = parse, .end = end};
