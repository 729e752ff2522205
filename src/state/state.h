/*
 * All that one process image hands to the next in an upgrade. README.md in this folder gives the
 * format. Every later release must read every version that a release has written.
 *
 * Descriptors stand in it as numbers, and nothing touches them until state_adopt(). The caller must
 * have the workers parked.
 */
#pragma once

#include "control/control.h"

#define STATE_VERSION 1

struct saved_state {
    json_t *header;
    const char *records; /* points into the bytes that it was opened from */
    size_t records_length;

    /* Optional: a configuration that the caller has parsed. Most upgrades leave the file as it is.
     */
    const char *parsed_text;
    struct shared_config *parsed;
};

/* A control client that was not answered in full. */
struct saved_client {
    int fd;
    bool is_asking;       /* it waits for the outcome of this upgrade */
    struct buffer line;   /* what it has sent of its request */
    struct buffer unsent; /* the rest of its reply, if it has one */
    SLIST_ENTRY(saved_client) link;
};

/* What state_restore() has made that is not in service yet. */
struct restored {
    struct connection_list connections;
    size_t connection_count;
    SLIST_HEAD(, saved_client) clients;
    struct snapshot **snapshots; /* each entry holds a lease */
    size_t snapshot_count;
};

/*
 * These two append the state to `out`, and the descriptors that it names to `descriptors`, as ints;
 * check `out->failed`. Call both before going back to the loop. The first, which is slow for a
 * large configuration, may run before the workers are parked if its counters need not be exact.
 */
void state_save_header(struct service *service, json_t *upgrade, struct buffer *out,
                       struct buffer *descriptors);
void state_save_records(struct control *control, const struct client *asking, struct buffer *out,
                        struct buffer *descriptors);

/* These return false after appending to `errors`. */
bool state_open(const struct buffer *bytes, struct saved_state *state, struct buffer *errors);

/* Fills a service that has threads and nothing else. Call restored_clear() either way. */
bool state_restore(const struct saved_state *state, struct service *service,
                   struct restored *restored, struct buffer *errors);

/* Registers the connections, and takes the listening sockets and the access log. It does no I/O. */
bool state_adopt(const struct saved_state *state, struct service *service,
                 struct restored *restored, struct buffer *errors);

/* Commands that were under way run again. Returns the client that asked for the upgrade, if any. */
struct client *state_adopt_clients(struct control *control, const struct restored *restored);

/* Closes the descriptors that were passed only to keep their closing out of the pause. */
void state_close_spent(const struct saved_state *state);

/* The configuration that was in force, as text; NULL if the state is damaged. */
const char *state_config_text(const struct saved_state *state);

/* Frees what was not taken off its lists, and lets go of the leases. It closes nothing. */
void restored_clear(struct restored *restored);
