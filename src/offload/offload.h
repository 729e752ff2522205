/*
 * Whether the kernel can forward, and the way there: it finds a loader, gets the table from it, and
 * passes the program's news to the workers. The main loop owns it. Once there is a table, it stays
 * for as long as the process does.
 */
#pragma once

#include "base/state.h"
#include "offload/table.h"

enum offload_status {
    OFFLOAD_OFF,
    OFFLOAD_STARTING,
    OFFLOAD_UNAVAILABLE,
    OFFLOAD_READY,
};

struct loader_connection {
    struct watch watch;
    int fd;
    pid_t pid;
};

struct offload {
    /* Any thread may use these. */
    _Atomic enum offload_status status;
    struct offload_table table; /* once it is ready */
    _Atomic uint64_t forwarded; /* connections, now */
    _Atomic uint64_t handed_over;
    _Atomic uint64_t kept[KEPT_REASONS];

    struct loop *loop;
    bool is_wanted;
    uint32_t capacity;
    bool starts_loaders; /* it had the capabilities, so it does not use culvert-offload.socket */
    bool has_asked;      /* a loader, since this program began */
    int links;           /* keeps the hooks attached */
    struct loader_connection loader;
    struct loader_connection asked; /* takes the place of `loader` when it replies */
    struct watch news;
    struct timer retry;
    char problem[2 * LOADER_TEXT_MAX]; /* empty if there is none */
};

extern const char *const kept_reason_names[KEPT_REASONS];

void offload_init(struct offload *offload, struct loop *loop);

/* For each configuration that comes into force. It may make the calling thread drop capabilities.
 */
void offload_configure(struct offload *offload, bool is_wanted, uint32_t capacity);

/* Starts to take the program's news, and a loader's messages. Returns 0 or -errno. */
int offload_watch_inherited(struct offload *offload);

/* In offload_state.c. Restoring comes before the connections, and changes nothing in the table. */
void offload_save(struct offload *offload, struct state_writer *writer);
int offload_restore(struct offload *offload, const struct state_reader *reader);
