/*
 * Compares the configuration's files with those in force, and under `reload: auto` applies them
 * once they have stopped changing. Files are compared by their digest (config/inputs.h), so a touch
 * or a link swapped for the same text is no change.
 */
#pragma once

#include "config/writers.h"
#include "service/reload.h"

/* Starts out zeroed. The main loop owns it. */
struct config_watch {
    struct service *service;
    const struct flags *flags;
    struct file_poll poll;

    /* The poll's thread has these during a round. */
    struct inputs inputs; /* as they were last read */
    struct writers writers;
    uint64_t in_force; /* when the round began */
    bool is_automatic;
    bool follows_inputs;
    bool is_settled; /* this round found what the one before did, and no writer */
    bool awaits_writer;

    struct reload reload;
    uint64_t refused; /* the digest of the last files that failed to apply */
    nanos retry_at;
};

/* If `inputs` are not those of the load in force, as after an upgrade, leave them zeroed. */
void config_watch_start(struct config_watch *watch, struct service *service,
                        const struct flags *flags);
