#include "unit/fixtures.h"

#include <errno.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "net/listen.h"
#include "net/socket.h"
#include "pool/pool.h"
#include "support/wait.h"

#define CHUNK (64 * KIB)

/* Strings from support/scratch.h last as long as the test. Stacks end inside the C library. */
/* NOLINTBEGIN(bugprone-reserved-identifier) */
const char *__lsan_default_suppressions(void);
const char *__lsan_default_suppressions(void) {
    return "leak:support/scratch.c\nleak:vasprintf\nleak:getdelim\n";
}

const char *__lsan_default_options(void);
const char *__lsan_default_options(void) {
    return "print_suppressions=0";
}
/* NOLINTEND(bugprone-reserved-identifier) */

void limit_test_time(void) {
    alarm(2 * PATIENCE_SECONDS);
}

struct ip ip_of(const char *text) {
    struct ip ip;
    cr_assert(ip_parse(text, &ip, NULL) == 0, "not an IP address: %s", text);
    return ip;
}

struct address address_of(const char *text) {
    struct endpoint endpoint;
    cr_assert_eq(endpoint_parse(text, &endpoint, NULL), 0, "not an address: %s", text);
    return endpoint.address;
}

struct cidr cidr_of(const char *text) {
    struct cidr cidr;
    cr_assert_eq(cidr_parse(text, &cidr, NULL), 0, "not a range: %s", text);
    return cidr;
}

struct config *config_of(const char *yaml, ...) {
    cleanup_buffer struct buffer text = {0};
    cleanup_buffer struct buffer errors = {0};
    va_list values;
    va_start(values, yaml);
    buffer_vprintf(&text, yaml, values);
    va_end(values);
    struct config *config = config_parse("test.yaml", text.data, text.length, &errors);
    cr_assert(config, "%s", buffer_text(&errors));
    return config;
}

void stage_settings(struct pool *pool, const struct pool_config *config) {
    struct config_part *settings = config_part_copy(PART_POOL, config);
    cr_assert(settings && pool_stage(pool, settings) == 0);
    config_part_put(settings);
}

int listen_on_loopback(struct address *address) {
    const struct ip loopback = ip_of("127.0.0.1");
    const int fd =
        listen_bind(&(struct listen_address){.address = address_from_ip(&loopback, 0)}, false);
    cr_assert(fd >= 0 && listen_start(fd) == 0 && socket_local_address(fd, address) == 0);
    return fd;
}

int connect_to(const struct address *address) {
    const int fd = socket_open(address);
    cr_assert_eq(socket_connect(fd, address, &(struct peer){0}), 0);
    cr_assert(!(await_events(fd, POLLOUT) & POLLERR));
    return fd;
}

int accept_from(int listening_fd) {
    await_events(listening_fd, POLLIN);
    const int fd = accept4(listening_fd, NULL, NULL, SOCK_NONBLOCK);
    cr_assert_geq(fd, 0);
    return fd;
}

struct pair tcp_pair(void) {
    struct address address;
    cleanup_close int listening_fd = listen_on_loopback(&address);
    cr_assert_eq(socket_tune(listening_fd), 0);
    const int far = connect_to(&address);
    return (struct pair){.near = accept_from(listening_fd), .far = far};
}

struct pair unix_pair(void) {
    int fds[2];
    cr_assert_eq(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, fds), 0);
    return (struct pair){.near = fds[0], .far = fds[1]};
}

uint32_t await_events(int fd, short events) {
    struct pollfd polled = {.fd = fd, .events = events};
    cr_assert_eq(poll(&polled, 1, PATIENCE_SECONDS * 1000), 1, "events %#x never came", events);
    polled.events = POLLIN | POLLOUT | POLLPRI | POLLRDHUP;
    poll(&polled, 1, 0);
    return (uint32_t)polled.revents;
}

void put_text(int fd, const char *text) {
    cr_assert_eq(send(fd, text, strlen(text), MSG_NOSIGNAL), (ssize_t)strlen(text));
}

void expect_text(int fd, const char *text) {
    char got[256] = "";
    const size_t length = strlen(text);
    cr_assert_lt(length, sizeof got);
    for (size_t done = 0; done < length;) {
        await_events(fd, POLLIN);
        const ssize_t count = read(fd, got + done, length - done);
        cr_assert_gt(count, 0, "only \"%s\" of \"%s\" came", got, text);
        done += (size_t)count;
    }
    cr_assert_str_eq(got, text);
}

int await_end(int fd) {
    char byte;
    await_events(fd, POLLIN);
    const ssize_t result = read(fd, &byte, 1);
    const int error = result < 0 ? errno : 0;
    cr_assert_leq(result, 0, "a byte came instead of the end");
    return error;
}

void close_with_reset(int fd) {
    cr_assert_eq(socket_set_abortive(fd, true), 0);
    close(fd);
}

void stream_fill(char *bytes, size_t length, size_t offset) {
    for (size_t i = 0; i < length; i++)
        bytes[i] = (char)((offset + i) * 2654435761U >> 16);
}

void stream_send(int fd, size_t *offset, size_t until) {
    char bytes[CHUNK];
    while (*offset < until) {
        const size_t length = MIN(sizeof bytes, until - *offset);
        stream_fill(bytes, length, *offset);
        const ssize_t count = send(fd, bytes, length, MSG_NOSIGNAL);
        if (count < 0 && errno == EAGAIN)
            return;
        cr_assert_gt(count, 0);
        *offset += (size_t)count;
    }
}

/* It asks first, so that an error behind the bytes is left for await_end(). */
void stream_receive(int fd, size_t *offset) {
    char got[CHUNK];
    char wanted[CHUNK];
    int waiting;
    while (ioctl(fd, FIONREAD, &waiting) == 0 && waiting > 0) {
        const ssize_t count = read(fd, got, sizeof got);
        cr_assert_gt(count, 0);
        stream_fill(wanted, (size_t)count, *offset);
        cr_assert_eq(memcmp(got, wanted, (size_t)count), 0, "wrong bytes after %zu", *offset);
        *offset += (size_t)count;
    }
}

void capture_stderr(void) {
    cleanup_close int fd = memfd_create("stderr", 0);
    cr_assert_eq(dup2(fd, STDERR_FILENO), STDERR_FILENO);
}

const char *captured_stderr(void) {
    static char text[16 * KIB];
    const ssize_t length = pread(STDERR_FILENO, text, sizeof text - 1, 0);
    cr_assert_geq(length, 0);
    text[length] = '\0';
    return text;
}
