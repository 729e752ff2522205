/*
 * A client's connection and, in proxy mode, its server's. It lives on one worker and only that
 * thread touches it. This is what all handlers share; each keeps its own state in a context.
 */
#pragma once

#include "connection/listener.h"
#include "net/pump.h"

/* What a connection needs only until it relays. */
struct setup {
    struct listener *listener; /* holds a reference */
    struct pool *pool;         /* where it goes; the listener keeps it alive */
    struct peer destination;   /* from a PROXY header */
    bool behind_proxy;         /* its peer is trusted, and must send such a header */
    bool passthrough;          /* the listener's `tls` is not for this client */
    bool owes_ssl_request;     /* we answered its SSLRequest, and its server has yet to */
    const char *alpn;          /* what its route matched, in the listener's settings; or NULL */
    const char *failed_server; /* the label of the last one that could not be reached */
    char *tls_error;           /* owned; why the last TLS handshake failed */
    _Alignas(uint64_t) char context[];
};

struct connection {
    struct duplex io;
    struct worker *worker;
    struct terms *terms; /* holds a reference */
    struct setup *setup; /* NULL once it relays */
    uint16_t holders;    /* a bit for each handler that has called pipeline_hold() */
    uint8_t stage : 6;   /* the active handler's row */
    uint8_t is_closed : 1;
    uint8_t is_traced : 1; /* a trace follows it, or did at its last event */
    uint8_t retries;
    struct peer client;

    uint64_t id;
    nanos started;
    nanos connect_time; /* negative until it has reached a server */
    nanos drain_at;     /* its turn in a paced drain, or NEVER */
    struct server *server;
    char *server_name;
    struct timer timer;
    LIST_ENTRY(connection) link;
    _Alignas(uint64_t) char context[]; /* the last handler's */
};

/* Its listener's settings, until it relays. */
static inline const struct listener_config *connection_config(const struct connection *connection) {
    return connection->setup->listener->config;
}

static inline struct channel *connection_channel(struct connection *connection, enum side side) {
    return &connection->io.channels[side];
}

/* Where the bytes from `side` go. For an echo, that is the client again. */
static inline struct channel *connection_target(struct connection *connection, enum side side) {
    return &connection->io.channels[connection->terms->is_echo ? CLIENT : !side];
}

/* The caller passes on its place in the connection limit, and what worker_assign() counted. */
void connection_open(struct worker *worker, struct listener *listener, int fd,
                     const struct peer *client);

/*
 * A blank connection, on no list yet. `listener` is NULL for one that relays already; otherwise its
 * reference passes to the connection. Returns NULL when out of memory.
 */
struct connection *connection_new(struct worker *worker, struct terms *terms,
                                  struct listener *listener);
void connection_free(struct connection *connection);
void connection_end_setup(struct connection *connection);

/* Resets both sides; connection_finish() ends them in order. The memory lasts out the turn. */
void connection_close(struct connection *connection, enum counter_id reason);
void connection_finish(struct connection *connection, enum counter_id reason);

/* Closes it for an error in moving its bytes: -ENOMEM, or -EPROTO from `channel`'s transport. */
void connection_close_for(struct connection *connection, int error, const struct channel *channel);

/* Until it relays. Keeps why a TLS handshake failed, for the access log, and returns its copy. */
const char *connection_note_tls_error(struct connection *connection, const char *cause);

/* Registers one side's socket with the worker's loop, or takes over its inherited registration. */
int connection_watch(struct connection *connection, enum side side);
int connection_adopt_watch(struct connection *connection, enum side side);

/* Sets the timer anew. Needed only when a deadline may have come closer. */
void connection_schedule(struct connection *connection);

/* From then on, the relay closes it at the first good moment. */
void connection_set_drain(struct connection *connection, nanos turn);

/* This worker's counters for the connection's listener. */
struct worker_counters *connection_counters(const struct connection *connection);

/* The address that rules go by. A client on a Unix socket counts as 127.0.0.1. */
struct ip connection_client_ip(const struct connection *connection);

/* Our end of the server's socket, from a system call. It has no IP without a TCP socket there. */
struct peer connection_source(const struct connection *connection);

/* When a byte last moved. */
nanos connection_progress_at(const struct connection *connection);

/* Brings that up to date with what has left the kernel's send queues, at some cost. */
void connection_check_delivery(struct connection *connection);

/* Payload only: a PROXY header and TLS's own bytes are not counted. */
uint64_t connection_bytes_in(const struct connection *connection);
uint64_t connection_bytes_out(const struct connection *connection);
