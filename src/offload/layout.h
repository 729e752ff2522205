/*
 * The memory that the daemon shares with the BPF program. Connections stay in it through an
 * upgrade, so a field keeps its place and meaning; a new one takes spare bytes and starts as zero.
 * Any other change needs a new OFFLOAD_LAYOUT, and code that carries the old records over.
 *
 * A leg is one of the connection's two TCP connections. "Peer" is the host at its far end, and
 * "own" is our socket. A leg keeps each sequence number as it appears in that leg's packets.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define OFFLOAD_LAYOUT 1

/* What the program is loaded with. */
struct offload_parameters {
    uint32_t layout;
    uint32_t capacity;     /* in records */
    uint32_t bucket_count; /* a power of two */
    uint32_t seed;
};

/* In network byte order. An IPv4 address is mapped into IPv6. */
struct leg_key {
    uint32_t local[4];
    uint32_t remote[4];
    uint16_t local_port;
    uint16_t remote_port;
};

/* How our socket's packets leave. Copying that follows every routing rule that applies to it. */
struct leg_route {
    uint32_t ifindex;
    uint8_t ethernet[12]; /* destination and source */
    uint32_t flow;        /* IPv6's first word, or IPv4's TOS */
    uint8_t hop_limit;
};

/* Each change is a compare-and-swap, since both the daemon and the program make them. */
enum record_state {
    RECORD_UNUSED,
    RECORD_OFFERED,   /* the sockets relay, and the program waits for a safe moment */
    RECORD_DECLINED,  /* there will be none; see `kept_for` */
    RECORD_FORWARDED, /* from here on, nothing that our sockets send reaches a peer as it is */
    RECORD_FINISHED,  /* both FINs are acknowledged; repeats are still forwarded */
    RECORD_ENDED,     /* we close it in order, towards both peers */
    RECORD_CUT,       /* by a peer if `reset_by` is set, else by us */
};

/* Why a connection stays on sockets. The upgrade state stores these numbers. */
enum kept_reason {
    KEPT_NOT, /* or it ended first */
    KEPT_UNAVAILABLE,
    KEPT_TLS,
    KEPT_BANDWIDTH,
    KEPT_LOCAL,
    KEPT_FAMILY,
    KEPT_OPTIONS,
    KEPT_MSS,
    KEPT_PATH,
    KEPT_TABLE_FULL,
    KEPT_BUSY,
    KEPT_HALF_CLOSED,
    KEPT_ACCEPT_PROXY,
    KEPT_REASONS,
};

struct leg {
    /* Read for every packet, and constant once forwarded, apart from the route. */
    struct leg_key key;
    struct leg_route route;
    uint8_t peer_scale; /* of the windows that the peer advertises */
    uint8_t own_scale;
    bool is_reused; /* a new connection has its addresses and ports */
    bool is_probed; /* our socket waits for the answer to a keepalive probe */

    /* Written for the peer's packets. */
    uint64_t ack;        /* its highest, counted on past 32 bits */
    int64_t heard_at;    /* its last packet */
    int64_t spoke_at;    /* its last new payload */
    int64_t accepted_at; /* when `ack` last rose */
    uint32_t sent;       /* the end of what it has sent, with any FIN */
    uint32_t window;     /* in bytes, from `ack` */
    uint32_t timestamp;
    uint32_t retransmissions;
    uint32_t sequence_offset; /* from its numbers to ours on the other leg */
    uint32_t timestamp_offset;
    uint32_t fin_end;
    bool has_fin;
    bool was_heard;

    /* Our socket, as of its last packet. */
    _Alignas(64) uint64_t cookie;
    uint64_t ack_at_switch;
    uint32_t own_sent;
    uint32_t own_ack;
    uint32_t own_window;
    uint32_t own_timestamp;
    uint32_t receive_base; /* the sequence numbers at which the socket's byte counts were zero */
    uint32_t send_base;
    uint32_t
        count_offset;     /* from its count of bytes received to the other socket's of bytes sent */
    uint32_t window_edge; /* while the windows are held */
    uint32_t sent_at_probe;     /* `sent` when a probe last found it changed */
    uint32_t segments_at_probe; /* one more than the socket had received by then */
    uint16_t mss;
    uint8_t own_packets; /* up to OWN_PACKETS_NEEDED */
};

#define OWN_PACKETS_NEEDED 2

struct offload_record {
    uint32_t state;       /* enum record_state */
    uint8_t kept_for;     /* enum kept_reason; KEPT_PATH also if it was cut for that */
    uint8_t reset_by;     /* a leg's number, plus one */
    uint8_t last_speaker; /* a leg's number */
    bool has_timestamps;
    bool holds_requests; /* drop the client's payload if the server spoke last */
    bool has_held_request;
    bool holds_windows;
    uint8_t hold_attempts;
    uint32_t packets_offered;
    int64_t hold_timeout;  /* how long a held window may keep a sender waiting for nothing */
    int64_t hold_deadline; /* 0 while none does */
    int64_t expires_at;    /* 0 until the daemon has closed its sockets */
    struct leg legs[2];    /* the client's, then the server's */
};

_Static_assert(sizeof(struct offload_record) == 448, "the layout is fixed");

/* The index by key. An entry is 0, or part of the key's hash above one more than a leg's place. */
#define BUCKET_ENTRIES 8
#define ENTRY_PLACE_MASK 0x3fffffU

struct offload_bucket {
    uint32_t entries[BUCKET_ENTRIES];
};

/* The size of the ring in which the program names the records that have news. */
#define OFFLOAD_EVENTS_SIZE 262144U

/* The index is the same for all the program's versions, and libraries do not run in the kernel. */
static inline uint64_t leg_key_hash(const struct leg_key *key, uint32_t seed) {
    const uint64_t multiplier = 0x9e3779b97f4a7c15;
    uint64_t hash = (uint64_t)seed << 32 | (uint32_t)key->local_port << 16 | key->remote_port;
    for (unsigned i = 0; i < 4; i++) {
        hash *= multiplier;
        hash ^= hash >> 32 ^ ((uint64_t)key->local[i] << 32 | key->remote[i]);
    }
    hash *= multiplier;
    return (hash ^ hash >> 32) * multiplier;
}

static inline uint32_t hash_bucket(uint64_t hash, uint32_t bucket_count) {
    return (uint32_t)(hash >> 32) & (bucket_count - 1);
}

static inline uint32_t hash_tag(uint64_t hash) {
    return (uint32_t)(hash >> 32) & ~ENTRY_PLACE_MASK;
}

static inline bool leg_key_equal(const struct leg_key *a, const struct leg_key *b) {
    uint32_t difference = (a->local_port ^ b->local_port) | (a->remote_port ^ b->remote_port);
    for (unsigned i = 0; i < 4; i++)
        difference |= (a->local[i] ^ b->local[i]) | (a->remote[i] ^ b->remote[i]);
    return difference == 0;
}

/* Whether the peer of `to` has acknowledged the other peer's FIN. */
static inline bool leg_has_delivered_fin(const struct leg *from, const struct leg *to) {
    return from->has_fin && (uint32_t)to->ack == from->fin_end + from->sequence_offset;
}

/* The sequence numbers that `from`'s peer has used and the other peer has not acknowledged. */
static inline uint32_t leg_in_flight(const struct leg *from, const struct leg *to) {
    return from->sent + from->sequence_offset - (uint32_t)to->ack;
}
