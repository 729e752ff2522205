/*
 * The daemon's side of the table: it maps the BPF maps, hands out records and keeps the index, all
 * without the bpf() call. Any thread may use it once it is open. A record is its owner's to read
 * and write, while the program does the same.
 */
#pragma once

#include <pthread.h>

#include "loop/loop.h"
#include "offload/message.h"

/* For the fields that the program may be writing or reading at this moment. */
#define shared_get(field) __atomic_load_n(&(field), __ATOMIC_ACQUIRE)
#define shared_set(field, value) __atomic_store_n(&(field), value, __ATOMIC_RELEASE)

/* Who is told when the program has news of a record. */
struct record_owner {
    struct loop *loop;
    struct task *news;
};

struct offload_table {
    struct offload_parameters parameters;
    int maps[MAP_COUNT];
    struct offload_record *records; /* NULL until it is open */
    struct offload_bucket *buckets;
    uint64_t *events_read;
    const uint64_t *events_written;

    pthread_mutex_t lock; /* for the index, and all below */
    struct record_owner *owners;
    _Atomic uint32_t used;
    _Atomic uint32_t limit; /* on that */

    /* The free slots, the longest free first. It is filled at its first use, from `first_free`. */
    uint32_t *queue;
    uint32_t queue_head;
    uint32_t first_free;
    bool has_queue;
};

struct offload_parameters table_parameters(uint32_t capacity, uint32_t seed);

/* Maps `table->maps`, which were made with `table->parameters`. Returns 0 or -errno. */
int table_open(struct offload_table *table);

void table_set_limit(struct offload_table *table, uint32_t limit);

/* Puts `offer` in force. Returns its slot, -ENOSPC, or -EAGAIN if one is free in a moment. */
int table_add(struct offload_table *table, const struct offload_record *offer,
              struct record_owner owner, nanos now);

/* For a record from before an upgrade. Returns 0, or -EBADMSG if it cannot be this owner's. */
int table_adopt(struct offload_table *table, uint32_t slot, struct record_owner owner);

/* On the owner's loop. The program goes on answering late packets for a while, as in TIME_WAIT. */
void table_release(struct offload_table *table, uint32_t slot, nanos now);

/* The slot that would be used next. */
uint32_t table_next_free(struct offload_table *table);

/* One thread. Posts the task of each record's owner that the program has news for. */
void table_deliver_news(struct offload_table *table);

bool record_change_state(struct offload_record *record, enum record_state from,
                         enum record_state to);
