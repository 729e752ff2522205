#include "preamble.h"

#include <err.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

/* The size to which OpenSSL pads a ClientHello. */
#define HELLO_SIZE 517
#define PROXY_LINE_MAX 107
#define DIGITS 5

static const char hello_start[] = "\x16\x03\x01\x02\x00"             /* a record of 512 bytes */
                                  "\x01\x00\x01\xfc\x03\x03"         /* a ClientHello of 508 */
                                  "0123456789abcdef0123456789abcdef" /* random */
                                  "\x00"                             /* no session */
                                  "\x00\x04\x13\x01\xc0\x2f"         /* two cipher suites */
                                  "\x01\x00"                         /* no compression */
                                  "\x01\xcf"                         /* 463 bytes of extensions */
                                  "\x00\x00\x00\x1f\x00\x1d\x00\x00\x1a" /* a name of 26 bytes */
                                  "www.host";
static const char hello_end[] = ".example.test"
                                "\x00\x15\x01\xa8"; /* 424 bytes of padding */
#define DIGITS_AT (sizeof hello_start - 1)

static void hello_build(char hello[HELLO_SIZE], unsigned name) {
    memset(hello, 0, HELLO_SIZE);
    memcpy(hello, hello_start, DIGITS_AT);
    snprintf(hello + DIGITS_AT, DIGITS + 1, "%05u", name % 100000);
    memcpy(hello + DIGITS_AT + DIGITS, hello_end, sizeof hello_end - 1);
}

int preamble_send(int fd, unsigned name) {
    char hello[HELLO_SIZE];
    hello_build(hello, name);
    const ssize_t count = send(fd, hello, sizeof hello, MSG_MORE | MSG_NOSIGNAL);
    if (count < 0)
        return -errno;
    return count == HELLO_SIZE ? 0 : -EMSGSIZE;
}

/* The length of the PROXY line at the start of `data`, or 0 if it is not whole yet. */
static size_t proxy_line_length(const char *data, size_t size) {
    static const char start[] = "PROXY TCP4 ";
    if (size >= sizeof start && memcmp(data, start, sizeof start - 1) != 0)
        errx(1, "damaged stream: it does not start with a PROXY line");
    const char *end = memmem(data, size, "\r\n", 2);
    return end ? (size_t)(end - data) + 2 : 0;
}

int preamble_receive(int fd, const Plan *plan) {
    char data[PROXY_LINE_MAX + HELLO_SIZE + 1] = {0};
    const ssize_t count = recv(fd, data, sizeof data - 1, MSG_PEEK);
    if (count <= 0)
        return count < 0 ? -errno : -EPIPE;

    const size_t line = plan->proxy_header ? proxy_line_length(data, (size_t)count) : 0;
    if ((plan->proxy_header && line == 0) || (size_t)count < line + HELLO_SIZE)
        return -EAGAIN;

    char expected[HELLO_SIZE];
    hello_build(expected, (unsigned)strtoul(data + line + DIGITS_AT, NULL, 10));
    if (memcmp(data + line, expected, HELLO_SIZE) != 0)
        errx(1, "damaged stream: the ClientHello was changed");
    return recv(fd, data, line + HELLO_SIZE, 0) < 0 ? -errno : 0;
}
