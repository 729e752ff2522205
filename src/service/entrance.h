/* The addresses that one configuration listens on, and what each leads to. */
#pragma once

#include "config/config.h"
#include "connection/listener.h"
#include "service/binding.h"

enum entrance_role {
    ENTRANCE_LISTENER,
    ENTRANCE_CONTROL,
    ENTRANCE_METRICS,
};

struct entrance {
    enum entrance_role role;
    const struct listener *listener; /* for ENTRANCE_LISTENER */
    const struct endpoint *endpoint; /* as it was written; NULL for the control socket */
    struct origin origin;
    struct listen_address at;
    bool is_optional;
    bool is_hidden; /* an older, narrower socket that a wildcard covers */
    struct binding *binding;
};

/* A listener's entrances stand together, in the listeners' order; hidden ones come last. */
struct entrances {
    struct entrance *items;
    size_t count;
    size_t capacity;
    struct port_entry {
        uint16_t port;
        size_t position;
    } * by_port;
    size_t indexed;
};

/* An entrance without an address takes the sockets under its name. False: see `errors`. */
bool entrances_add(struct entrances *entrances, struct entrance entrance, struct listen_address at,
                   struct buffer *errors);

/*
 * Adds the addresses that `entrance->endpoint` stands for. It blocks on a host name, so no running
 * loop may call it with one. Returns false after appending to `errors`.
 */
bool entrances_add_endpoint(struct entrances *entrances, const struct entrance *entrance,
                            struct buffer *errors);

/* Makes entrances_find() know those that are there now. False: see `errors`. */
bool entrances_index(struct entrances *entrances, struct buffer *errors);

/* The listener's entrance that covers `address`, or NULL. */
const struct entrance *entrances_find(const struct entrances *entrances,
                                      const struct address *address);

/* Lets go of the sockets of one role. */
void entrances_close(struct entrances *entrances, struct bindings *bindings,
                     enum entrance_role role);
void entrances_clear(struct entrances *entrances, struct bindings *bindings);
