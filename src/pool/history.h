/* A server's latest changes of state, for the status page. All of this needs its pool's lock. */
#pragma once

#include "base/clock.h"
#include "base/state.h"

#define HISTORY_MAX 16

/* The upgrade state stores these numbers. */
enum server_state {
    SERVER_CHECKING,
    SERVER_UP,
    SERVER_FAILING,
    SERVER_DOWN,
    SERVER_DRAINED,
};

extern const char *const server_state_names[];

struct state_change {
    nanos at;
    enum server_state state;
};

/* It starts zeroed. */
struct history {
    struct state_change changes[HISTORY_MAX]; /* the latest first */
    size_t count;
};

static inline bool history_ends_in(const struct history *history, enum server_state state) {
    return history->count > 0 && history->changes[0].state == state;
}

/* A full one loses its oldest change. */
void history_add(struct history *history, struct state_change change);

void history_save(const struct history *history, struct state_writer *writer, uint8_t tag);

/* Replaces it with the fields of `record` that have this tag. Returns 0 or -EBADMSG. */
int history_restore(struct history *history, struct state_record record, uint8_t tag);
