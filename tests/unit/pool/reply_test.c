#include "pool/reply.h"

#include <criterion/criterion.h>
#include <stdio.h>

#define BYTES(text)                                                                                \
    { text, sizeof(text) - 1 }

static const struct check_config http = {.http = "/"};
static const struct check_config role = {.expect = BYTES("role:master")};
static char cause[CAUSE_MAX];

static enum reply_verdict judge_bytes(const struct check_config *check, const char *bytes,
                                      size_t length, bool at_end) {
    cleanup_buffer struct buffer reply = {0};
    buffer_append(&reply, bytes, length);
    return reply_judge(check, &reply, at_end, cause);
}

static enum reply_verdict judge(const struct check_config *check, const char *text, bool at_end) {
    return judge_bytes(check, text, strlen(text), at_end);
}

Test(reply, only_2xx_and_3xx_are_healthy) {
    cr_expect_eq(judge(&http, "HTTP/1.1 200 OK\r\n", false), REPLY_GOOD);
    cr_expect_eq(judge(&http, "HTTP/1.0 399\r\n", false), REPLY_GOOD);
    cr_expect_eq(judge(&http, "HTTP/1.1 400 Bad Request\r\n", false), REPLY_BAD);
    cr_expect_eq(judge(&http, "HTTP/1.1 503 Service Unavailable\r\n", false), REPLY_BAD);
    cr_expect_str_eq(cause, "HTTP status 503");
}

Test(reply, interim_replies_are_skipped_at_every_split) {
    const char *text =
        "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Hints\r\nA: b\r\n\r\nHTTP/1.1 204";
    for (size_t length = 0; length < strlen(text); length++) {
        cr_assert_eq(judge_bytes(&http, text, length, false), REPLY_INCOMPLETE, "at %zu", length);
        cr_assert_eq(judge_bytes(&http, text, length, true), REPLY_BAD, "at %zu", length);
    }
    cr_expect_eq(judge(&http, text, false), REPLY_GOOD);
}

Test(reply, another_protocol_is_named_by_its_first_line) {
    cr_expect_eq(judge(&http, "HTTP/1.1 2x0 OK\r\n", false), REPLY_BAD);
    cr_expect_eq(judge(&http, "HTTP/1.1 020 OK\r\n", false), REPLY_BAD);
    cr_expect_eq(judge(&http, "SSH-2.0-OpenSSH\r\nmore", false), REPLY_BAD);
    cr_expect_str_eq(cause, "the reply is not HTTP; it starts \"SSH-2.0-OpenSSH\"");
}

Test(reply, the_expected_text_may_come_late) {
    cr_expect_eq(judge(&role, "# Replication\r\nrole:mas", false), REPLY_INCOMPLETE);
    cr_expect_eq(judge(&role, "# Replication\r\nrole:master", false), REPLY_GOOD);
    cr_expect_eq(judge(&role, "# Replication\r\nrole:slave", true), REPLY_BAD);
    cr_expect_eq(judge(&role, "", true), REPLY_BAD);
    cr_expect_str_eq(cause, "the server closed the connection without a reply");
}

Test(reply, expected_bytes_may_include_nul) {
    const struct check_config binary = {.expect = BYTES("a\0b")};
    cr_expect_eq(judge_bytes(&binary, "\0\0a\0b", 5, false), REPLY_GOOD);
    cr_expect_eq(judge_bytes(&binary, "\0\0a\0c", 5, true), REPLY_BAD);
}

Test(reply, an_endless_one_is_judged_at_the_limit) {
    static const char zeros[REPLY_MAX];
    cr_expect_eq(judge_bytes(&role, zeros, REPLY_MAX - 1, false), REPLY_INCOMPLETE);
    cr_expect_eq(judge_bytes(&role, zeros, REPLY_MAX, false), REPLY_BAD);
    cr_expect_eq(judge_bytes(&http, zeros, REPLY_MAX, false), REPLY_BAD);
}

static void expect_excerpt(const char *sent, const char *reply, const char *excerpt) {
    const struct check_config check = {.send = {sent, strlen(sent)}, .expect = BYTES("+PONG")};
    cr_assert_eq(judge(&check, reply, true), REPLY_BAD);
    char expected[CAUSE_MAX];
    snprintf(expected, sizeof expected, "the reply lacks the expected text; it starts \"%s\"",
             excerpt);
    cr_expect_str_eq(cause, expected);
}

Test(reply, the_excerpt_ends_before_an_echo_of_the_request) {
    expect_excerpt("AUTH hunter2\r\n", "AUTH hunter2\r\n", "[redacted]");
    expect_excerpt("AUTH\r\nhunter2\r\n", "-ERR unknown command 'hunter2', with args",
                   "-ERR unknown command [redacted]");
    expect_excerpt("AUTH hunter2", "bad: HUNTER2", "bad: [redacted]");
    expect_excerpt("AUTH hunter2", "bad: 'hun...'", "bad: [redacted]");
    expect_excerpt("AUTH hunter2", "bad: Xhunter2X", "bad: [redacted]");
    expect_excerpt("AUTH x7", "bad: 'x7'", "bad: [redacted]");
    expect_excerpt("AUTH !a\"b", "bad: \"!a\\\"b\"", "bad: [redacted]");
    expect_excerpt("AUTH !@#$%^", "bad: '!@#$%^'", "bad: [redacted]");
    expect_excerpt("AUTH hunter2", "the excerpt's limit falls within the word -> hunter2",
                   "the excerpt's limit falls within the word -> [redacted]");
}

Test(reply, the_excerpt_keeps_the_servers_own_words) {
    const char *const replies[] = {"-NOAUTH Authentication required.",
                                   "-LOADING Redis is loading the dataset in memory",
                                   "-WRONGPASS invalid username-password pair"};
    for (size_t i = 0; i < ARRAY_SIZE(replies); i++)
        expect_excerpt("AUTH hunter2\r\nPING\r\n", replies[i], replies[i]);
}

Test(reply, the_excerpt_ends_before_an_echo_of_the_query) {
    const struct check_config check = {.http = "/health?token=hunter2"};
    cr_expect_eq(judge(&check, "GET /health?token=hunter2 HTTP/1.1\r\n", false), REPLY_BAD);
    cr_expect_str_eq(cause, "the reply is not HTTP; it starts \"GET [redacted]\"");
}
