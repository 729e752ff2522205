#include "support/openings.h"

#include <arpa/inet.h>
#include <errno.h>
#include <poll.h>

#include "support/scratch.h"
#include "support/sockets.h"
#include "support/wait.h"

#define LARGEST_RECORD (16 * KIB)
#define DRIBBLE_PAUSE_MS 20

struct bytes bytes_copy(const void *data, size_t size) {
    return (struct bytes){memcpy(allocate(size + 1), data, size), size};
}

struct bytes bytes_of_text(const char *text) {
    return bytes_copy(text, strlen(text));
}

struct bytes bytes_join(struct bytes first, struct bytes second) {
    const struct bytes both = {allocate(first.size + second.size + 1), first.size + second.size};
    memcpy(mempcpy(both.data, first.data, first.size), second.data, second.size);
    return both;
}

static struct bytes zeroes(size_t size) {
    return (struct bytes){allocate(size + 1), size};
}

static struct bytes big_endian(uint32_t value, size_t width) {
    value = htonl(value);
    return bytes_copy((const char *)&value + sizeof value - width, width);
}

/* `head`, the body's length in `width` bytes, then the body. */
static struct bytes framed(struct bytes head, size_t width, struct bytes body) {
    return bytes_join(bytes_join(head, big_endian(body.size, width)), body);
}

static bool is_ipv6(const char *address) {
    return address[0] == '[';
}

static const char *host_of(const char *address) {
    const int brackets = is_ipv6(address);
    const int length = strrchr(address, ':') - address;
    return format("%.*s", length - 2 * brackets, address + brackets);
}

const char *proxy_v1_line(const char *source, const char *destination) {
    return format("PROXY TCP%c %s %s %d %d\r\n", is_ipv6(source) ? '6' : '4', host_of(source),
                  host_of(destination), address_port(source), address_port(destination));
}

static struct bytes packed_host(const char *address) {
    const struct bytes host = zeroes(is_ipv6(address) ? 16 : 4);
    cr_assert_eq(inet_pton(is_ipv6(address) ? AF_INET6 : AF_INET, host_of(address), host.data), 1);
    return host;
}

struct bytes proxy_v2_header(const char *source, const char *destination, size_t tlv_size) {
    struct bytes body = bytes_join(packed_host(source), packed_host(destination));
    body = bytes_join(body, big_endian(address_port(source), 2));
    body = bytes_join(body, big_endian(address_port(destination), 2));
    if (tlv_size > 0)
        body = bytes_join(body, framed(BYTES("\xe7"), 2, zeroes(tlv_size)));
    return framed(is_ipv6(source) ? BYTES(PROXY_V2_SIGNATURE_TEXT "\x21\x21")
                                  : BYTES(PROXY_V2_SIGNATURE_TEXT "\x21\x11"),
                  2, body);
}

static struct bytes hello_message(const char *name, size_t padding) {
    struct bytes extensions = framed(BYTES("\0\x15"), 2, zeroes(padding));
    if (name) {
        const struct bytes list = framed(BYTES(""), 2, framed(BYTES("\0"), 2, bytes_of_text(name)));
        extensions = bytes_join(extensions, framed(BYTES("\0\0"), 2, list));
    }
    /* Version and random; then no session, one cipher suite and no compression. */
    const struct bytes fixed =
        bytes_join(bytes_join(BYTES("\3\3"), zeroes(32)), BYTES("\0\0\2\x13\1\1\0"));
    return framed(BYTES("\1"), 3, framed(fixed, 2, extensions));
}

struct bytes client_hello_shaped(const char *name, size_t padding, size_t record_size) {
    const struct bytes message = hello_message(name, padding);
    struct bytes records = BYTES("");
    for (size_t done = 0; done < message.size; done += record_size) {
        const struct bytes part = {message.data + done, MIN(record_size, message.size - done)};
        records = bytes_join(records, framed(BYTES("\x16\3\1"), 2, part));
    }
    return records;
}

struct bytes client_hello(const char *name) {
    return client_hello_shaped(name, 0, LARGEST_RECORD);
}

void send_opening(int fd, struct bytes opening) {
    send_bytes(fd, opening.data, opening.size);
}

void expect_opening(int fd, struct bytes opening) {
    expect_bytes(fd, opening.data, opening.size);
}

int client_open_with(const char *address, struct bytes opening) {
    const int fd = client_connect(address);
    send_opening(fd, opening);
    return fd;
}

void dribble_until_reset(int fd, struct bytes opening) {
    for (size_t i = 0; i < opening.size; i++) {
        if (try_send(fd, &opening.data[i], 1) == -ECONNRESET)
            return;
        if (poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, DRIBBLE_PAUSE_MS) == 1) {
            expect_reset(fd);
            return;
        }
    }
    cr_assert_fail("all %zu bytes were dribbled, and the connection is still open", opening.size);
}
