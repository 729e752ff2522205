/*
 * A client's connection and, in proxy mode, its server's. It lives on one worker and only that
 * thread touches it. All that it is stands in this struct, which is what lets an upgrade carry it.
 */
#pragma once

#include "connection/listener.h"
#include "net/channel.h"
#include "pool/balance.h"
#include "wire/hello.h"
#include "wire/proxy.h"

enum side {
    CLIENT,
    SERVER,
};

/* The upgrade state stores these numbers, so a new one goes just before STATE_CLOSED. */
enum connection_state {
    STATE_PROXY_HEADER,
    STATE_ROUTING,
    STATE_WAITING, /* for a server to be free, or to get its first result */
    STATE_CONNECTING,
    STATE_OPEN,
    STATE_HALF_CLOSED,
    STATE_RESETTING, /* one side is dead; the other gets what it sent, then a reset */
    STATE_CLOSED,
};

extern const char *const connection_state_names[STATE_CLOSED];

/* One direction: the bytes read from one side, on their way to the other. */
struct flow {
    TAILQ_ENTRY(flow) link;
    nanos paid_until; /* against the bandwidth limit */
    uint32_t recent;  /* the size of its recent reads */
    uint8_t source;   /* enum side */
    uint8_t lane;     /* see pump.h */
    bool queued;
    bool throttled;
};

/* What a connection needs only until it relays. */
struct setup {
    struct connection *connection;
    struct peer destination; /* from a PROXY header */
    struct hello_progress hello;
    struct ticket ticket;
    nanos dial_started;
    nanos deadline; /* of the wait for a server, or of the connect */
    nanos retry_at; /* 0 unless it is held up by something that sends no event */
    char failed_server[ADDRESS_TEXT_MAX];
};

struct connection {
    struct channel channels[2]; /* by side */
    struct flow flows[2];       /* by source */
    struct worker *worker;
    struct tally *tally;
    const struct listener *listener;
    uint8_t state;      /* enum connection_state */
    uint8_t stage;      /* the pipeline's present handler */
    uint8_t first_dead; /* enum side, in STATE_RESETTING */
    uint8_t retries;
    bool is_echo;
    bool behind_proxy; /* its peer is trusted, and must send a PROXY header */
    bool screened;     /* its peer is not, and what it sent so far may yet be a header */
    bool admitted;     /* it counts against the listener's `connections` */
    bool source_counted;
    struct proxy_scan scan;
    struct peer client;

    uint64_t id;
    nanos started;
    nanos connect_time; /* negative until it has reached a server */
    nanos drain_at;     /* or NEVER */
    nanos idle_seen_at; /* idle periods up to here have been dealt with */
    struct server *server;
    char *server_name;
    struct setup *setup;
    struct timer timer;
    LIST_ENTRY(connection) link;
};

/* In echo mode the client stands on both sides. */
static inline struct channel *connection_channel(struct connection *connection, enum side side) {
    return &connection->channels[connection->is_echo ? CLIENT : side];
}

/* The caller passes on a place in the gate, in the worker's load and in the listener's lease. */
void connection_open(struct worker *worker, const struct listener *listener, int fd,
                     const struct peer *client);

/* A blank connection with a set-up part, on no list yet. Returns NULL when out of memory. */
struct connection *connection_new(struct worker *worker, const struct listener *listener);
void connection_free(struct connection *connection);

/* Takes up a connection that an upgrade has filled in. Returns 0 or -errno. */
int connection_adopt(struct connection *connection);

/* Resets both sides; connection_finish() ends them in order. The memory lasts out the turn. */
void connection_close(struct connection *connection, enum counter_id reason);
void connection_finish(struct connection *connection, enum counter_id reason);

/* Registers one side's socket with the worker's loop. Returns 0 or -errno. */
int connection_watch(struct connection *connection, enum side side);

/* Sets the timer anew. Needed only when a deadline may have come closer. */
void connection_schedule(struct connection *connection);

/* The address that rules go by. A client on a Unix socket counts as 127.0.0.1. */
struct ip connection_client_ip(const struct connection *connection);

/* When a byte last moved. */
nanos connection_progress_at(const struct connection *connection);

/* Brings that up to date with what has left the kernel's send queues, at some cost. */
void connection_check_delivery(struct connection *connection);

/* Payload only: a PROXY header is not counted. */
uint64_t connection_bytes_in(const struct connection *connection);
uint64_t connection_bytes_out(const struct connection *connection);
