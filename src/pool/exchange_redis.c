/*
 * A Redis check. PING fails while the server loads its data, runs a long script or, as a replica,
 * may not serve stale data. INFO works even then, so the role alone would not do for a primary.
 */
#include "pool/exchange.h"

#define LINE_LENGTH_MAX 1024

static void put_command(struct buffer *out, const char *const *words, size_t count) {
    buffer_printf(out, "*%zu\r\n", count);
    for (size_t i = 0; i < count; i++)
        buffer_printf(out, "$%zu\r\n%s\r\n", strlen(words[i]), words[i]);
}

static void request(struct exchange *exchange) {
    const struct check_config *check = exchange->check;
    struct buffer *out = &exchange->output;
    if (check->user)
        put_command(out, (const char *[]){"AUTH", check->user, check->password ?: ""}, 3);
    else if (check->password)
        put_command(out, (const char *[]){"AUTH", check->password}, 2);
    exchange->redis.awaits = check->user || check->password ? REDIS_AUTH : REDIS_PING;
    put_command(out, (const char *[]){"PING"}, 1);
    if (check->protocol == CHECK_REDIS_PRIMARY)
        put_command(out, (const char *[]){"INFO", "replication"}, 2);
    put_command(out, (const char *[]){"QUIT"}, 1);
}

static bool starts_with(const char *line, size_t length, const char *prefix) {
    return length >= strlen(prefix) && memcmp(line, prefix, strlen(prefix)) == 0;
}

static void read_error(struct exchange *exchange, const char *line, size_t length) {
    char quote[REPLY_QUOTE_MAX];
    if (starts_with(line, length, "-NOAUTH")) /* which it also says while it is loading */
        exchange_conclude(exchange, EXCHANGE_FAILED,
                          "the server wants a password (NOAUTH); set check.password");
    else if (starts_with(line, length, "-WRONGPASS"))
        exchange_conclude(exchange, EXCHANGE_FAILED, "the user or password is wrong (WRONGPASS)");
    else if (starts_with(line, length, "-ERR max number of clients"))
        /* It still serves the clients that it has, and its role is unknown. */
        exchange_conclude(exchange,
                          exchange->check->protocol == CHECK_REDIS ? EXCHANGE_HEALTHY
                                                                   : EXCHANGE_NO_VERDICT,
                          "the server has reached maxclients");
    else
        exchange_conclude(exchange, EXCHANGE_FAILED, "the server says: %s",
                          reply_quote(exchange->check, line + 1, length - 1, quote));
}

static void read_info_line(struct exchange *exchange, const char *line, size_t length) {
    if (starts_with(line, length, "role:master"))
        exchange_conclude(exchange, EXCHANGE_HEALTHY, "it is a primary");
    else if (starts_with(line, length, "role:"))
        exchange_conclude(exchange, EXCHANGE_FAILED, "it is a replica");
    else if (starts_with(line, length, "+OK")) /* to QUIT */
        exchange_conclude(exchange, EXCHANGE_FAILED, "it reports no role");
}

static void read_line(struct exchange *exchange, const char *line, size_t length) {
    if (line[0] == '-') {
        read_error(exchange, line, length);
    } else if (exchange->redis.awaits == REDIS_INFO) {
        read_info_line(exchange, line, length);
    } else if (exchange->redis.awaits == REDIS_AUTH && starts_with(line, length, "+OK")) {
        exchange->redis.awaits = REDIS_PING;
    } else if (!starts_with(line, length, "+PONG")) {
        exchange_keep_excerpt(exchange, line, length);
        exchange_reject(exchange, "the reply is not from Redis");
    } else if (exchange->check->protocol == CHECK_REDIS_PRIMARY) {
        exchange->redis.awaits = REDIS_INFO;
    } else {
        exchange_conclude(exchange, EXCHANGE_HEALTHY, "it answers PING");
    }
}

static size_t parse(struct exchange *exchange, const char *data, size_t length) {
    const char *newline = memchr(data, '\n', MIN(length, LINE_LENGTH_MAX));
    if (!newline && length < LINE_LENGTH_MAX)
        return 0;
    const size_t size = newline ? (size_t)(newline + 1 - data) : LINE_LENGTH_MAX;
    read_line(exchange, data, size);
    exchange->is_finished = exchange->result != EXCHANGE_PENDING;
    return size;
}

const struct protocol protocol_redis = {.request = request, .parse = parse};
