/* The binary part of a version 1 state: its connections and control clients. */
#pragma once

#include "base/state.h"

struct old_snapshot {
    struct config *config;
    size_t first_number; /* of its listeners and their terms */
};

/* Takes the header's text off the front. It is empty if the state is cut short. */
struct state_record version1_take_header(struct state_record *bytes);

/* Writes them as records of version 2. There is at least one snapshot. Returns 0 or -EBADMSG. */
int version1_copy_records(struct state_record bytes, const struct old_snapshot *snapshots,
                          size_t snapshot_count, struct state_writer *writer);

/* Leaves out a negative one. */
void version1_put_descriptor(struct state_writer *writer, uint8_t tag, int fd);
