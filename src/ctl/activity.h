/* What `top` knows: the last replies, and the rates between them and the ones before. */
#pragma once

#include "base/clock.h"
#include "ctl/reply.h"

#define HISTORY_LENGTH 128

enum section {
    SECTION_LISTENERS,
    SECTION_SERVERS,
    SECTION_WORKERS,
    SECTION_SOURCES,
    SECTION_CONNECTIONS,
    SECTION_COUNT,
};

/* Zero-initialised before the first sample. */
struct activity {
    json_t *stats;
    json_t *connections;
    nanos time;
    struct rows sections[SECTION_COUNT]; /* each with its highest-ranked row first */
    struct row history[HISTORY_LENGTH];  /* of the totals, newest first, with no items */
    size_t history_count;
};

void activity_free(struct activity *activity);

/* Keeps references to both replies. Returns 0 or -ENOMEM. */
int activity_update(struct activity *activity, json_t *stats, json_t *connections, nanos time);

/* The length of a client's text without its port. */
int source_length(const char *client);
