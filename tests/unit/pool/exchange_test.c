#include "pool/exchange.h"

#include <criterion/criterion.h>
#include <openssl/pem.h>
#include <openssl/rsa.h>
#include <time.h>

#define BYTES(text)                                                                                \
    { text, sizeof(text) - 1 }
#define SPAN(text) text, sizeof(text) - 1

#define MYSQL_8_GREETING                                                                           \
    "\x4a\0\0\0\x0a"                                                                               \
    "8.0.40\0\1\0\0\0abcdefgh\0\xff\xff\xff\2\0\xff\xdf\x15\0\0\0\0\0\0\0\0\0\0"                   \
    "ijklmnopqrst\0caching_sha2_password\0"

static const struct check_config http = {.http = "/"};
static const struct check_config http_ok = {.http = "/", .expect = BYTES("OK")};
static const struct check_config role = {.expect = BYTES("role:master")};
static const struct check_config postgres = {.protocol = CHECK_POSTGRES};
static const struct check_config mysql = {.protocol = CHECK_MYSQL};
static const struct check_config primary = {.protocol = CHECK_REDIS_PRIMARY};
static struct exchange exchange;

static void tear_down(void) {
    exchange_free(&exchange);
}

TestSuite(exchange, .fini = tear_down);

static void start(const struct check_config *check) {
    exchange_free(&exchange);
    cr_assert_eq(exchange_init(&exchange, check, "a.test", false), 0);
    exchange_connected(&exchange);
}

/* Afterwards `output` has the answer to these bytes alone. */
static enum exchange_result feed(const char *bytes, size_t length) {
    exchange_sent(&exchange);
    exchange_receive(&exchange, bytes, length);
    return exchange.result;
}

/* The result must be the same whether the reply comes whole or byte by byte. */
static enum exchange_result judge(const struct check_config *check, const char *bytes,
                                  size_t length) {
    start(check);
    for (size_t i = 0; i < length; i++)
        exchange_receive(&exchange, bytes + i, 1);
    const enum exchange_result split = exchange.result;
    start(check);
    cr_assert_eq(feed(bytes, length), split, "%s", bytes);
    return split;
}

static const char *cause_at_end(void) {
    exchange_end(&exchange, "closed");
    return exchange.cause;
}

static void expect_output(const char *bytes, size_t length) {
    cr_assert_eq(exchange.output.length, length);
    cr_assert_eq(memcmp(buffer_text(&exchange.output), bytes, length), 0);
}

Test(exchange, only_2xx_and_3xx_are_healthy) {
    cr_expect_eq(judge(&http, SPAN("HTTP/1.1 200 OK\r\n")), EXCHANGE_HEALTHY);
    cr_expect_eq(judge(&http, SPAN("HTTP/1.0 399\r\n")), EXCHANGE_HEALTHY);
    cr_expect_eq(judge(&http, SPAN("HTTP/1.1 200 OK\r\nContent-Length: x\r\n")), EXCHANGE_HEALTHY);
    cr_expect_eq(judge(&http, SPAN("HTTP/1.1 400 Bad Request\r\n")), EXCHANGE_FAILED);
    cr_expect_eq(judge(&http_ok, SPAN("HTTP/1.1 503 Service Unavailable\r\n")), EXCHANGE_FAILED);
    cr_expect_str_eq(exchange.cause, "HTTP status 503");
}

Test(exchange, interim_replies_are_skipped_at_every_split) {
    const char *text =
        "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Hints\r\nA: b\r\n\r\nHTTP/1.1 204";
    for (size_t length = 0; length < strlen(text); length++)
        cr_assert_eq(judge(&http, text, length), EXCHANGE_PENDING, "at %zu", length);
    cr_expect_eq(judge(&http, text, strlen(text)), EXCHANGE_HEALTHY);
}

Test(exchange, another_protocol_is_named_by_its_first_line) {
    cr_expect_eq(judge(&http, SPAN("HTTP/1.1 2x0 OK\r\n")), EXCHANGE_FAILED);
    cr_expect_eq(judge(&http, SPAN("HTTP/1.1 020 OK\r\n\r\n")), EXCHANGE_FAILED);
    const struct check_config *const checks[] = {&http, &postgres, &mysql, &primary};
    for (size_t i = 0; i < ARRAY_SIZE(checks); i++) {
        cr_expect_eq(judge(checks[i], SPAN("SSH-2.0-OpenSSH\r\nmore")), EXCHANGE_FAILED);
        cr_expect(strstr(exchange.cause, "; it starts \"SSH-2.0-OpenSSH\""), "%s", exchange.cause);
    }
}

Test(exchange, only_the_decoded_body_is_searched) {
    cr_expect_eq(judge(&http_ok, SPAN("HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nno")),
                 EXCHANGE_FAILED);
    cr_expect_str_eq(exchange.cause, "the body lacks the expected text; it starts \"no\"");
    cr_expect_eq(judge(&http_ok, SPAN("HTTP/1.1 204 OK\r\n\r\n")), EXCHANGE_FAILED);
    cr_expect_eq(judge(&http_ok, SPAN("HTTP/1.0 200 Fine\n\nOK")), EXCHANGE_HEALTHY);
#define CHUNKED "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
    cr_expect_eq(judge(&http_ok, SPAN(CHUNKED "1;OK\r\nO\r\n0\r\nA: OK\r\n\r\n")), EXCHANGE_FAILED);
    cr_expect_eq(judge(&http_ok, SPAN(CHUNKED "1\r\nO\r\n1\r\nK\r\n")), EXCHANGE_HEALTHY);
    cr_expect_not(exchange.is_finished);
    feed(SPAN("0\r\n\r\n"));
    cr_expect(exchange.is_finished);
}

Test(exchange, the_expected_text_may_come_late) {
    cr_expect_eq(judge(&role, SPAN("# Replication\r\nrole:master")), EXCHANGE_HEALTHY);
    cr_expect_eq(judge(&role, SPAN("# Replication\r\nrole:mas")), EXCHANGE_PENDING);
    cr_expect_str_eq(cause_at_end(),
                     "the reply lacks the expected text; it starts \"# Replication\"");
    start(&role);
    cr_expect_str_eq(cause_at_end(), "closed");
}

Test(exchange, an_excerpt_that_ends_within_a_secret_hides_it) {
    const struct check_config check = {.send = BYTES("AUTH hunter2"), .expect = BYTES("+OK")};
    judge(&check, SPAN("the excerpt's limit falls within the word -> hunter2"));
    cr_expect(strstr(cause_at_end(), "word -> [redacted]\""), "%s", exchange.cause);
}

Test(exchange, an_endless_reply_in_single_bytes_is_judged_at_the_limit_in_linear_time) {
    static char wanted[4096];
    wanted[sizeof wanted - 1] = 1;
    static const struct check_config check = {.expect = {wanted, sizeof wanted}};
    start(&check);
    const clock_t before = clock();
    size_t count = 1;
    while (feed("", 1) == EXCHANGE_PENDING)
        count++;
    cr_expect_eq(count, EXCHANGE_REPLY_MAX);
    cr_expect_lt(clock() - before, CLOCKS_PER_SEC);
}

Test(exchange, postgres_gets_terminate_only_once_it_is_ready_for_a_query) {
    cr_expect_eq(judge(&postgres, SPAN("R\0\0\0\x08\0\0\0\0")), EXCHANGE_HEALTHY);
    expect_output(SPAN(""));
    feed(SPAN("Z\0\0\0\5I"));
    expect_output(SPAN("X\0\0\0\4"));
}

Test(exchange, postgres_errors_are_judged_as_pg_isready_does) {
    cr_expect_eq(judge(&postgres, SPAN("E\0\0\0\x0c"
                                       "C53300\0\0")),
                 EXCHANGE_HEALTHY);
    cr_expect_eq(judge(&postgres, SPAN("E\0\0\0\x0c"
                                       "C57P03\0\0")),
                 EXCHANGE_FAILED);
    cr_expect_eq(judge(&postgres, SPAN("E\0\0\0\x08Mno\0")), EXCHANGE_FAILED);
    cr_expect_eq(judge(&postgres, SPAN("Ecould not fork new process")), EXCHANGE_FAILED);
}

Test(exchange, bytes_from_before_the_tls_handshake_are_not_believed) {
    static const struct check_config check = {.protocol = CHECK_POSTGRES, .tls = true};
    start(&check);
    feed(SPAN("SR\0\0\0\x08\0\0\0"));
    cr_assert(exchange.wants_tls);
    exchange_tls_started(&exchange);
    cr_expect_eq(feed(SPAN("\0")), EXCHANGE_PENDING);
}

Test(exchange, a_server_with_a_bad_certificate_gets_no_password) {
    static const struct check_config check = {
        .protocol = CHECK_REDIS, .password = "hunter2", .tls = true};
    start(&check);
    exchange_conclude(&exchange, EXCHANGE_FAILED, "TLS");
    exchange_tls_started(&exchange);
    expect_output(SPAN(""));
}

Test(exchange, a_full_server_is_not_down) {
    cr_expect_eq(judge(&mysql, SPAN("\7\0\0\0\xff\x10\4Many")), EXCHANGE_HEALTHY);
    cr_expect_eq(judge(&primary, SPAN("-ERR max number of clients reached\r\n")),
                 EXCHANGE_NO_VERDICT);
}

Test(exchange, a_mysql_that_refuses_this_host_is_down) {
    cr_expect_eq(judge(&mysql, SPAN("\x0a\0\0\0\xff\x69\4Blocked")), EXCHANGE_FAILED);
    cr_expect_str_eq(exchange.cause, "error 1129: Blocked");
}

Test(exchange, a_redis_without_a_role_is_no_primary) {
    cr_expect_eq(judge(&primary, SPAN("+PONG\r\n$0\r\n\r\n+OK\r\n")), EXCHANGE_FAILED);
}

static void feed_public_key(EVP_PKEY *key) {
    BIO *pem = BIO_new(BIO_s_mem());
    char packet[1024] = {0, 0, 0, 4, 1};
    PEM_write_bio_PUBKEY(pem, key);
    const int length = 1 + BIO_read(pem, packet + 5, sizeof packet - 5);
    BIO_free(pem);
    packet[0] = (char)length;
    packet[1] = (char)(length >> 8);
    feed(packet, 4 + (size_t)length);
}

Test(exchange, mysql_8_gets_the_password_under_its_rsa_key) {
    static const struct check_config check = {.protocol = CHECK_MYSQL, .password = "pw"};
    judge(&check, SPAN(MYSQL_8_GREETING));
    cr_expect(memmem(exchange.output.data, exchange.output.length,
                     SPAN("culvert\0\x20\xad\x43\x90\x90\xe1\x91\x41\x51\xd1\xa7\xf6\xbf\x7c\x21"
                          "\x56\x1d\x28\x3f\x2f\xba\x52\xfe\x39\xce\x9d\xcd\x29\xd6\x87\x81\x3c\x2c"
                          "caching_sha2_password")));
    feed(SPAN("\2\0\0\2\1\4"));
    expect_output(SPAN("\1\0\0\3\2"));

    EVP_PKEY *key = EVP_RSA_gen(1024);
    feed_public_key(key);
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new(key, NULL);
    uint8_t plain[128];
    size_t length = sizeof plain;
    EVP_PKEY_decrypt_init(context);
    EVP_PKEY_CTX_set_rsa_padding(context, RSA_PKCS1_OAEP_PADDING);
    cr_assert_eq(EVP_PKEY_decrypt(context, plain, &length, (uint8_t *)exchange.output.data + 4,
                                  exchange.output.length - 4),
                 1);
    EVP_PKEY_CTX_free(context);
    EVP_PKEY_free(key);
    cr_expect(length == 3 && plain[0] == ('p' ^ 'a') && plain[1] == ('w' ^ 'b') && plain[2] == 'c');

    cr_expect_eq(feed(SPAN("\7\0\0\6\0\0\0\2\0\0\0")), EXCHANGE_HEALTHY);
    expect_output(SPAN("\1\0\0\0\1"));
}
