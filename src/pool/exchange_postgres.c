/*
 * A PostgreSQL check, which judges as pg_isready does: any request for authentication, and any
 * error but "cannot connect now", shows a server that accepts connections. So it needs no password.
 */
#include <arpa/inet.h>

#include "pool/exchange.h"

#define PROTOCOL_3_0 0x00030000
#define SSL_REQUEST_CODE 80877103
#define HEADER_SIZE 5 /* a type, and a length that counts itself */
#define MESSAGE_MAX (32 * KIB)
#define AUTHENTICATION_OK 0
#define CANNOT_CONNECT_NOW "57P03"
#define SQLSTATE_LENGTH 5

static void put_u32(struct buffer *out, size_t value) {
    const uint32_t bytes = htonl((uint32_t)value);
    buffer_append(out, &bytes, sizeof bytes);
}

static uint32_t get_u32(const char *data) {
    uint32_t bytes;
    memcpy(&bytes, data, sizeof bytes);
    return ntohl(bytes);
}

/* The role and the database that initdb makes are the likeliest to exist, and so to log nothing. */
static void send_startup(struct exchange *exchange) {
    const char *const parameters[] = {"user",
                                      exchange->check->user ?: "postgres",
                                      "database",
                                      exchange->check->database ?: "postgres",
                                      "application_name",
                                      "culvert",
                                      ""};
    size_t length = 2 * sizeof(uint32_t);
    for (size_t i = 0; i < ARRAY_SIZE(parameters); i++)
        length += strlen(parameters[i]) + 1;
    put_u32(&exchange->output, length);
    put_u32(&exchange->output, PROTOCOL_3_0);
    for (size_t i = 0; i < ARRAY_SIZE(parameters); i++)
        buffer_append(&exchange->output, parameters[i], strlen(parameters[i]) + 1);
}

static void open_session(struct exchange *exchange) {
    if (exchange->check->tls) {
        put_u32(&exchange->output, 2 * sizeof(uint32_t));
        put_u32(&exchange->output, SSL_REQUEST_CODE);
    } else {
        send_startup(exchange);
    }
}

static void reject(struct exchange *exchange) {
    exchange_reject(exchange, "the reply is not from a PostgreSQL that can serve");
    exchange->is_finished = true;
}

static void read_ssl_answer(struct exchange *exchange, char answer) {
    if (answer == 'S') {
        exchange->wants_tls = true;
    } else if (answer == 'N') {
        exchange_conclude(exchange, EXCHANGE_FAILED, "TLS: the server does not offer it");
        exchange->is_finished = true;
    } else {
        reject(exchange);
    }
}

/* An error's fields are each a letter and a string. Returns "" if there is no such field. */
static const char *error_field(const char *body, size_t length, char letter) {
    const char *const end = body + length;
    for (const char *nul; (nul = memchr(body, '\0', (size_t)(end - body))); body = nul + 1)
        if (body[0] == letter)
            return body + 1;
    return "";
}

static void read_error(struct exchange *exchange, const char *body, size_t length) {
    const char *state = error_field(body, length, 'C'), *message = error_field(body, length, 'M');
    char quote[REPLY_QUOTE_MAX];
    reply_quote(exchange->check, message, strlen(message), quote);
    if (strlen(state) != SQLSTATE_LENGTH || strcmp(state, CANNOT_CONNECT_NOW) == 0)
        exchange_conclude(exchange, EXCHANGE_FAILED, "rejecting connections: %s", quote);
    else
        exchange_conclude(exchange, EXCHANGE_HEALTHY, "accepting connections, but: %s", quote);
    exchange->is_finished = true;
}

static void read_message(struct exchange *exchange, char type, const char *body, size_t length) {
    if (type == 'E') {
        read_error(exchange, body, length);
    } else if (type == 'R') {
        exchange_conclude(exchange, EXCHANGE_HEALTHY, "accepting connections");
        /* Asked for a password, a client may just close; Terminate would be logged as an error. */
        exchange->is_finished = get_u32(body) != AUTHENTICATION_OK;
    } else if (type == 'Z') {                /* ReadyForQuery */
        buffer_puts(&exchange->output, "X"); /* Terminate */
        put_u32(&exchange->output, sizeof(uint32_t));
        exchange->is_finished = true;
    }
}

static size_t parse(struct exchange *exchange, const char *data, size_t length) {
    if (exchange->check->tls && !exchange->has_tls) {
        exchange_keep_excerpt(exchange, data, length);
        read_ssl_answer(exchange, data[0]);
        return 1;
    }
    if (length < HEADER_SIZE)
        return 0;
    const size_t size = 1 + (size_t)get_u32(data + 1);
    const bool is_expected =
        exchange->result != EXCHANGE_PENDING || data[0] == 'R' || data[0] == 'E';
    /* This includes "could not fork", which is sent as bare text. */
    if (!is_expected || size < HEADER_SIZE + (data[0] == 'R' ? sizeof(uint32_t) : 0) ||
        size > MESSAGE_MAX) {
        exchange_keep_excerpt(exchange, data, length);
        reject(exchange);
        return length;
    }
    if (length < size)
        return 0;
    read_message(exchange, data[0], data + HEADER_SIZE, size - HEADER_SIZE);
    return size;
}

const struct protocol protocol_postgres = {
    .open = open_session, .request = send_startup, .parse = parse};
