/*
 * Knows which files a program has written to and not closed yet. Half a YAML file is often valid,
 * and stat() cannot tell a writer that pauses from one that has finished. inotify can, and needs
 * only the right to read, but sees neither other hosts nor what came before a file was followed.
 * One thread at a time may use it.
 */
#pragma once

#include "config/inputs.h"

struct writers {
    int fd;                /* -1 until it is needed */
    struct buffer open;    /* of struct written_file */
    struct buffer watches; /* of struct known_watch, by number */
    bool has_file_events;  /* since the last reset */
};

/* Follows these files from now on, and new ones beside them. Returns 0 or -errno. */
int writers_follow(struct writers *writers, const struct inputs *inputs);

/* Catches up with the kernel's events. Call it regularly, since their queue is bounded. */
void writers_update(struct writers *writers, const struct inputs *inputs);

/*
 * For inputs that were read since the last update, and are the ones in force. Forgets the writes to
 * them, since truncate() and "touch -cm" are followed by no close.
 */
void writers_reset(struct writers *writers, const struct inputs *inputs);

/* Stops watching all but the inputs that were last followed. */
void writers_prune(struct writers *writers);

/* The path of one of the inputs that is still being written, or NULL. */
const char *writers_find(struct writers *writers, const struct inputs *inputs);
