/*
 * The last handler, for proxy and echo alike. Its parts are idle.c, throttle.c, paced_drain.c,
 * replies.c and offloaded.c.
 */
#pragma once

#include "connection/pipeline.h"

/* The upgrade state stores these numbers. */
enum relay_state {
    RELAY_OPEN,
    RELAY_HALF_CLOSED,
    RELAY_RESETTING, /* one side is dead; the other gets what it sent, then a reset */
};

/* Of the client's bytes, in a paced drain. */
enum hold {
    HOLD_NONE,
    HOLD_ON, /* since the client's `read_at` */
    HOLD_OVER,
};

/* Of the connection to the kernel, to be forwarded there. */
enum offer {
    OFFER_NOT_YET,
    OFFER_POSTPONED,
    OFFER_NOT_POSSIBLE,
    OFFER_MADE,
    OFFER_TAKEN,
};

/* How many of the client's last messages have had a reply each. It tells requests from a stream. */
enum streak {
    STREAK_NONE,
    STREAK_ONE,
    STREAK_MANY,
    STREAK_BROKEN, /* the client has sent more without waiting for one */
};

struct relay {
    nanos idle_seen_at; /* idle periods up to here have been dealt with */
    union {
        nanos paid_until[2]; /* against the bandwidth limit, by source */
        uint32_t slot;       /* of its record in the kernel, which rules out such a limit */
    };
    bool may_be_undelivered; /* bytes were written since the send queues were last seen empty */
    bool client_spoke_last;
    uint8_t prompt_replies_due; /* see replies.c */
    uint8_t streak;             /* enum streak */
    uint8_t hold;               /* enum hold */
    uint8_t state;              /* enum relay_state */
    uint8_t first_dead;         /* enum side, in RELAY_RESETTING */
    uint8_t offload;            /* enum offer */
};

static inline bool relay_has_record(const struct relay *relay) {
    return relay->offload >= OFFER_MADE;
}

/* Whether the next move is the server's: the client spoke last, or only it has ended its stream. */
static inline bool relay_awaits_server(const struct connection *connection) {
    const struct relay *relay = pipeline_context(connection);
    const struct channel *channels = connection->io.channels;
    return !connection->terms->is_echo && channels[SERVER].input == INPUT_OPEN &&
           (relay->client_spoke_last || channels[CLIENT].input == INPUT_ENDED);
}

/* No event says that a send queue has emptied, so it is polled: often at first, then less so. */
static inline nanos relay_delivery_poll(nanos quiet) {
    return MIN(MAX(quiet / 8, 2 * MILLISECOND), SECOND);
}

/* What the workers' pumps report to. */
void relay_on_moved(const struct pump_result *results, size_t count);
