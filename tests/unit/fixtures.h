/* Values from text, and sockets on loopback. Each helper fails the test instead of returning an
 * error. Sockets are non-blocking, and last until the test's process ends. */
#pragma once

#include <criterion/criterion.h>
#include <poll.h>

#include "config/config.h"

/* Ends a test that hangs. Criterion's own `.timeout` leaks when tests with different ones overlap.
 */
void limit_test_time(void);

struct ip ip_of(const char *text);
struct address address_of(const char *text);
struct cidr cidr_of(const char *text);
printf_like(1, 2) struct config *config_of(const char *yaml, ...); /* the caller frees it */

struct pool;
void stage_settings(struct pool *pool, const struct pool_config *config);

/* A connection: the code under test gets `near`, and the test plays the peer at `far`. */
struct pair {
    int near;
    int far;
};

/* `near` is tuned like a relayed socket. */
struct pair tcp_pair(void);
struct pair unix_pair(void);

/* Listens on a free port of 127.0.0.1. */
int listen_on_loopback(struct address *address);
int connect_to(const struct address *address);
int accept_from(int listening_fd);

/* Waits for any of the events, and returns all that are set. */
uint32_t await_events(int fd, short events);

void put_text(int fd, const char *text);

/* The next bytes must be these. */
void expect_text(int fd, const char *text);

/* What the next read reports: 0 for an orderly end, or an errno. There must be no byte first. */
int await_end(int fd);

void close_with_reset(int fd);

/* A stream in which each byte follows from its offset. Both calls move `offset` along. */
void stream_fill(char *bytes, size_t length, size_t offset);
void stream_send(int fd, size_t *offset, size_t until); /* or until the socket is full */
void stream_receive(int fd, size_t *offset);            /* checks all that has arrived */

/* After this, captured_stderr() gives all that was written to standard error. */
void capture_stderr(void);
const char *captured_stderr(void);
