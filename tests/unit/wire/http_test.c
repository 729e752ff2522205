#include "wire/http.h"

#include "unit/wire/bytes.h"

#define GET "GET / HTTP/1.1\r\n"

struct verdict {
    enum wire_result result;
    bool has_begun;
    char name[HOST_MAX + 1];
};

/* Each step gets the stream at another address, as a buffer that grows gives it. */
static struct verdict parse_in_steps(const char *text, size_t step) {
    struct http_progress progress = {0};
    struct verdict verdict = {.result = WIRE_MORE};
    for (size_t length = 0; length < strlen(text) && verdict.result == WIRE_MORE;) {
        length = MIN(length + step, strlen(text));
        cleanup_free uint8_t *copy = bytes_copy((struct bytes){(const uint8_t *)text, length});
        verdict.result = http_parse(&progress, copy, length, verdict.name);
    }
    verdict.has_begun = http_has_begun(&progress);
    return verdict;
}

static void expect_verdict(const char *text, enum wire_result result, bool has_begun,
                           const char *name) {
    for (size_t step = 1; step <= strlen(text); step++) {
        const struct verdict verdict = parse_in_steps(text, step);
        cr_assert_eq(verdict.result, result, "%d in steps of %zu: %s", verdict.result, step, text);
        cr_assert_eq(verdict.has_begun, has_begun, "in steps of %zu: %s", step, text);
        cr_assert_str_eq(verdict.name, name, "\"%s\" in steps of %zu: %s", verdict.name, step,
                         text);
    }
}

Test(http_host, is_found_in_its_normal_form) {
    static const char *const cases[][2] = {
        {GET "Host: a.test\r\n\r\n", "a.test"},
        {GET "X-Host: b\r\nEmpty:\r\nhOST:\t A.Test.:8080 \t\r\nHosts: c\r\n\r\n", "a.test"},
        {GET "Host: a.test:\r\n\r\n", "a.test"},
        {GET "Host: my_app\r\n\r\n", "my_app"},
        {GET "Host: [::1]:80\r\n\r\n", "::1"},
        {"GET /caf\xc3\xa9 HTTP/1.1\nHost: a.test\n\n", "a.test"},
        {"\r\n" GET "Host: a.test\r\n\r\n", "a.test"},
        {"POST / HTTP/1.1\r\nHost: a.test\r\nContent-Length: 99\r\n\r\nHost: b\r\n\r\n", "a.test"},
        {"QUERY / HTTP/1.1\r\nHost: a.test\r\n\r\n", "a.test"},
        {"OPTIONS * HTTP/1.1\r\nHost: a.test\r\n\r\n", "a.test"},
        {GET "Host: a.test\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n", "a.test"},
        {"GET http://u@A.test:81/x HTTP/1.1\r\nHost: b\r\n\r\n", "a.test"},
        {"CONNECT a.test:443 HTTP/1.1\r\n\r\n", "a.test"},
        {"GET / HTTP/1.0\r\n\r\n", ""},
        {GET "Host:\r\n\r\n", ""},
        {"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", ""},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        expect_verdict(cases[i][0], WIRE_DONE, true, cases[i][1]);
}

Test(http_host, waits_for_the_end_of_the_head) {
    expect_verdict("GET / HT", WIRE_MORE, false, "");
    expect_verdict(GET "Host: a.test\r\n", WIRE_MORE, true, "");
}

Test(http_host, a_doubtful_host_is_a_fault) {
    static const char *const cases[] = {
        GET "Host: a\r\nHost: b\r\n\r\n", GET "Host:\r\nHost: b\r\n\r\n",
        GET "Host: a b\r\n\r\n",          GET "Host: a\r\n b\r\n\r\n",
        GET "Host: a,b\r\n\r\n",          GET "Host: b@a\r\n\r\n",
        GET "Host: a/b\r\n\r\n",          GET "Host: a:x\r\n\r\n",
        GET "Host: a\x1b[2J\r\n\r\n",     GET "Host : a\r\n\r\n",
        GET "Host: a..\r\n\r\n",
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        expect_verdict(cases[i], WIRE_INVALID, true, "");
}

Test(http_host, other_protocols_are_told_by_their_first_line) {
    static const char *const cases[] = {
        "\x16\x03",
        "SSH-2.0-OpenSSH_9.2\r\n",
        "SSH-2.0-OpenSSH_9.2p1 Debian-2\r\n",
        "EHLO a.test\r\n",
        "GET /key\r\n",
        "*1\r\n",
        " ",
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        expect_verdict(cases[i], WIRE_INVALID, false, "");
}

static enum wire_result verdict_on_padded(const char *start, size_t length) {
    cleanup_buffer struct buffer text = {0};
    buffer_puts(&text, start);
    while (text.length < length - strlen("\r\n\r\n"))
        buffer_puts(&text, "x");
    buffer_puts(&text, "\r\n\r\n");
    return parse_in_steps(text.data, 1000).result;
}

Test(http_host, the_head_and_the_name_have_limits) {
    cr_assert_eq(verdict_on_padded(GET "Cookie: ", HTTP_HEAD_MAX), WIRE_DONE);
    cr_assert_eq(verdict_on_padded(GET "Cookie: ", HTTP_HEAD_MAX + 1), WIRE_TOO_LONG);
    const size_t framing = strlen(GET "Host: \r\n\r\n");
    cr_assert_eq(verdict_on_padded(GET "Host: ", framing + HOST_MAX), WIRE_DONE);
    cr_assert_eq(verdict_on_padded(GET "Host: ", framing + HOST_MAX + 1), WIRE_INVALID);
    cr_assert_eq(verdict_on_padded(GET "Host: ", 1000), WIRE_INVALID);
}
