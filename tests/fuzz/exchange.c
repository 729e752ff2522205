/* The first byte picks a check, and the rest is the server's reply to it. */
#include "pool/exchange.h"

#include "fuzz/fuzz.h"

#define PASSWORD "hunter2"

static const struct check_config checks[] = {
    {.send = {PASSWORD, sizeof PASSWORD - 1}, .expect = {"aab", 3}},
    {.http = "/?" PASSWORD},
    {.http = "/", .expect = {"OK", 2}},
    {.protocol = CHECK_POSTGRES},
    {.protocol = CHECK_POSTGRES, .tls = true},
    {.protocol = CHECK_MYSQL},
    {.protocol = CHECK_MYSQL, .user = "app", .password = PASSWORD},
    {.protocol = CHECK_MYSQL, .password = PASSWORD, .tls = true},
    {.protocol = CHECK_REDIS},
    {.protocol = CHECK_REDIS_PRIMARY, .password = PASSWORD},
};

static enum exchange_result play(const struct check_config *check, const char *reply, size_t size,
                                 size_t read_size) {
    struct exchange exchange;
    assert(exchange_init(&exchange, check, "a.test", false) == 0);
    exchange_connected(&exchange);
    for (size_t at = 0; at < size && !exchange.is_finished; at += read_size) {
        exchange_sent(&exchange);
        exchange_receive(&exchange, reply + at, MIN(read_size, size - at));
        if (exchange.wants_tls)
            exchange_tls_started(&exchange);
    }
    assert(!exchange.is_finished || exchange.result != EXCHANGE_PENDING);
    exchange_end(&exchange, "closed");
    exchange_abandon(&exchange);
    const bool has_secret = check->password || check->send.data || (check->http && check->http[1]);
    assert(exchange.cause[0] && !(has_secret && strstr(exchange.cause, PASSWORD)));
    exchange_free(&exchange);
    return exchange.result;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size < 2)
        return 0;
    const struct check_config *check = &checks[data[0] % ARRAY_SIZE(checks)];
    const char *reply = (const char *)data + 1;
    const enum exchange_result whole = play(check, reply, size - 1, size);
    const enum exchange_result split = play(check, reply, size - 1, 1);
    /* TLS discards what was read before it, and http-parser is laxer with a line that is whole. */
    assert(whole == split || check->tls || check->http);
    return 0;
}
