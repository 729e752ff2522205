/*
 * One part of a configuration, in memory of its own, so that whatever still needs a listener's or a
 * pool's settings does not keep the rest. A part names its pools and holds nothing else of them.
 * Copying and saving go by the key table, so a new key needs no code here.
 */
#pragma once

#include "base/state.h"
#include "config/arena.h"
#include "config/config.h"

enum part_kind {
    PART_GLOBALS, /* a struct config without its listeners and pools */
    PART_LISTENER,
    PART_POOL,
};

/* One thread at a time may take and drop references. */
struct config_part {
    size_t references;
    struct arena store;
    union {
        void *object;
        struct config *globals;
        struct listener_config *listener;
        struct pool_config *pool;
    };
};

/* Returns NULL when out of memory. The copy has no origins. */
struct config_part *config_part_copy(enum part_kind kind, const void *object);

struct config_part *config_part_get(struct config_part *part);
void config_part_put(struct config_part *part); /* it may be NULL */

void config_part_save(enum part_kind kind, const void *object, struct state_writer *writer,
                      uint8_t tag);
int config_part_restore(enum part_kind kind, struct state_record record, struct config_part **made);
