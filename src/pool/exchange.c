#include "pool/exchange.h"

#include <stdio.h>

static const struct protocol *const protocols[] = {
    [CHECK_TCP] = &protocol_tcp,
    [CHECK_POSTGRES] = &protocol_postgres,
    [CHECK_MYSQL] = &protocol_mysql,
    [CHECK_REDIS] = &protocol_redis,
    [CHECK_REDIS_PRIMARY] = &protocol_redis,
};

int exchange_init(struct exchange *exchange, const struct check_config *check,
                  const char *authority, bool is_local) {
    memset(exchange, 0, sizeof *exchange);
    exchange->check = check;
    exchange->protocol = check->http ? &protocol_http : protocols[check->protocol];
    exchange->authority = authority;
    exchange->is_local = is_local;
    return reply_search_init(&exchange->expect, check->expect);
}

void exchange_free(struct exchange *exchange) {
    buffer_free(&exchange->output);
    buffer_free(&exchange->input);
    reply_search_free(&exchange->expect);
}

void exchange_conclude(struct exchange *exchange, enum exchange_result result, const char *format,
                       ...) {
    if (exchange->result != EXCHANGE_PENDING)
        return;
    exchange->result = result;
    va_list values;
    va_start(values, format);
    vsnprintf(exchange->cause, sizeof exchange->cause, format, values);
    va_end(values);
}

void exchange_keep_excerpt(struct exchange *exchange, const char *data, size_t length) {
    length = MIN(length, sizeof exchange->excerpt - exchange->excerpt_length);
    memcpy(exchange->excerpt + exchange->excerpt_length, data, length);
    exchange->excerpt_length += length;
}

void exchange_reject(struct exchange *exchange, const char *problem) {
    char quote[REPLY_QUOTE_MAX];
    reply_quote(exchange->check, exchange->excerpt, exchange->excerpt_length, quote);
    exchange_conclude(exchange, EXCHANGE_FAILED, "%s; it starts \"%s\"", problem, quote);
}

void exchange_connected(struct exchange *exchange) {
    if (exchange->protocol->open)
        exchange->protocol->open(exchange);
    else if (exchange->check->tls)
        exchange->wants_tls = true;
    else
        exchange->protocol->request(exchange);
}

void exchange_tls_started(struct exchange *exchange) {
    exchange->wants_tls = false;
    exchange->has_tls = true;
    exchange->excerpt_length = 0;
    buffer_clear(&exchange->input); /* what came before the handshake is not authenticated */
    /* A server whose certificate has failed the check gets no request, which may hold a secret. */
    if (exchange->result == EXCHANGE_PENDING) {
        exchange->protocol->request(exchange);
    } else {
        exchange_abandon(exchange);
        exchange->is_finished = !exchange->protocol->abandon;
    }
}

void exchange_sent(struct exchange *exchange) {
    buffer_clear(&exchange->output);
    if (exchange->is_finished) /* without a result, if no reply is expected */
        exchange_conclude(exchange, EXCHANGE_HEALTHY,
                          exchange->has_tls ? "TLS handshake done" : "connected");
}

void exchange_receive(struct exchange *exchange, const char *data, size_t length) {
    struct buffer *input = &exchange->input;
    exchange->received += length;
    buffer_append(input, data, length);
    if (input->failed) {
        exchange_conclude(exchange, EXCHANGE_NO_VERDICT, "out of memory");
        exchange->is_finished = true;
    }
    size_t parsed = 0;
    while (parsed < input->length && !exchange->is_finished && !exchange->wants_tls) {
        const size_t used =
            exchange->protocol->parse(exchange, input->data + parsed, input->length - parsed);
        if (used == 0)
            break;
        parsed += used;
    }
    if (parsed > 0) {
        input->length -= parsed;
        memmove(input->data, input->data + parsed, input->length + 1);
    }
    if (exchange->result == EXCHANGE_PENDING && exchange->received >= EXCHANGE_REPLY_MAX)
        exchange_end(exchange, "the reply is too long");
}

void exchange_end(struct exchange *exchange, const char *cause) {
    if (exchange->received > 0 && exchange->protocol->end)
        exchange->protocol->end(exchange);
    exchange_conclude(exchange, EXCHANGE_FAILED, "%s", cause);
}

void exchange_abandon(struct exchange *exchange) {
    if (!exchange->is_finished && exchange->protocol->abandon)
        exchange->protocol->abandon(exchange);
}
