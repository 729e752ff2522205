/* Blocking clients and servers. No call blocks for longer than PATIENCE_SECONDS.
 * Addresses are text, as the daemon spells them: "127.0.0.1:80", "[::1]:80", "unix:/path". */
#pragma once

#include <sys/socket.h>

#include "base/util.h"

/* A free port on loopback. */
#define LOOPBACK "127.0.0.1:0"
#define LOOPBACK6 "[::1]:0"

struct server {
    int fd;
    const char *address;
};

/* The two outer ends of one proxied connection. */
struct link {
    int client;
    int server;
};

/* A port that stays this test's on every address. It refuses connections until a server that
 * sets SO_REUSEADDR listens on it, and again after that server has gone. */
int reserve_port(void);
const char *reserve_address(void); /* "127.0.0.1:PORT" */

const char *unix_address(const char *name); /* in the scratch folder */

/* A second name for a Unix socket, which reaches it after its folder has been removed. */
const char *unix_address_alias(const char *address);

int address_port(const char *address);
const char *socket_local_address(int fd);
const char *socket_peer_address(int fd);
bool socket_is_readable(int fd); /* right now */
void skip_unless_ipv6(void);

struct server server_listen(const char *address);
int server_accept(const struct server *server);
bool server_has_client(const struct server *server); /* right now */

/* Its backlog is full, so it never answers a SYN. */
struct server server_unresponsive(void);

int client_connect(const char *address);
int client_connect_from(const char *source, const char *address); /* source: "127.0.0.2:0" */
void wait_until_listening(const char *address);

/* Connects a client to `address` and accepts what comes of it at `server`. */
struct link link_open(const char *address, const struct server *server);

void send_bytes(int fd, const void *bytes, size_t size);
void send_text(int fd, const char *text);
void half_close(int fd);
void abort_connection(int fd); /* closes with a reset */

/* Waits until the peer's kernel has acknowledged everything sent. */
void wait_until_delivered(int fd);

void receive_bytes(int fd, void *bytes, size_t size);
char *receive_line(int fd); /* with its newline */
char *receive_to_eof(int fd);

void expect_bytes(int fd, const void *bytes, size_t size);
void expect_text(int fd, const char *text);
void expect_echo(int fd, const char *text);   /* sends it and gets it back */
void expect_relayed(struct link link);        /* a few bytes pass each way */
void expect_eof(int fd);                      /* next, with no byte before it */
void expect_reset(int fd);                    /* likewise */
void expect_silence(int fd, double seconds);  /* no byte and no end for that long */
void expect_refused(const char *address);     /* nothing listens there */
void expect_turned_away(const char *address); /* accepted, then reset without a byte */

/* Any thread may call these. They return a negative errno instead of failing the test. */
int try_connect(const char *source_or_null, const char *address);
int try_send(int fd, const void *bytes, size_t size);
ssize_t try_receive(int fd, void *bytes, size_t size); /* one recv; -EAGAIN: out of patience */

/* Ends every connection that the test still has. The descriptors stay open, as threads may be
 * using them. */
void sockets_reset_all(void);
