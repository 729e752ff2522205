#include "pool/reply.h"

#include <criterion/criterion.h>

static void spell_in_binary(unsigned bits, char *text, size_t length) {
    for (size_t i = 0; i < length; i++)
        text[i] = (char)(bits >> i & 1);
}

Test(reply, the_search_agrees_with_memmem_after_every_byte) {
    char wanted[5], text[10];
    for (unsigned bits = 0; bits < 1U << (sizeof wanted + sizeof text); bits++) {
        spell_in_binary(bits, wanted, sizeof wanted);
        spell_in_binary(bits >> sizeof wanted, text, sizeof text);
        struct reply_search search;
        bool agrees = reply_search_init(&search, (struct config_bytes){wanted, sizeof wanted}) == 0;
        for (size_t i = 0; agrees && i < sizeof text; i++)
            agrees = reply_search_feed(&search, text + i, 1) ==
                     (memmem(text, i + 1, wanted, sizeof wanted) != NULL);
        reply_search_free(&search);
        if (!agrees)
            cr_assert_fail("for %#x", bits);
    }
}

static void expect_quote(const struct check_config *check, const char *reply, const char *quote) {
    cr_expect_str_eq(reply_quote(check, reply, strlen(reply), (char[REPLY_QUOTE_MAX]){0}), quote);
}

static void expect_excerpt(const char *secret, const char *reply, const char *excerpt) {
    expect_quote(&(struct check_config){.send = {secret, strlen(secret)}}, reply, excerpt);
    expect_quote(&(struct check_config){.password = secret}, reply, excerpt);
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
}

Test(reply, the_excerpt_keeps_the_servers_own_words) {
    const char *const replies[] = {"-NOAUTH Authentication required.",
                                   "-LOADING Redis is loading the dataset in memory",
                                   "-WRONGPASS invalid username-password pair"};
    for (size_t i = 0; i < ARRAY_SIZE(replies); i++)
        expect_excerpt("AUTH hunter2\r\nPING\r\n", replies[i], replies[i]);
}

Test(reply, the_excerpt_ends_before_an_echo_of_the_query) {
    expect_quote(&(struct check_config){.http = "/health?token=hunter2"},
                 "GET /health?token=hunter2 HTTP/1.1\r\n", "GET [redacted]");
}
