#include "offload/table.h"

#include <errno.h>
#include <linux/bpf.h>
#include <string.h>
#include <sys/mman.h>

#define LINGER_TIME MINUTE

/* The program may still be at work on a packet of the record's last connection. */
#define REUSE_DELAY (100 * MILLISECOND)

/* An entry of the kernel's ring: its header, and a slot. */
struct event {
    _Alignas(8) uint32_t length;
    uint32_t page;
    uint32_t slot;
};

struct offload_parameters table_parameters(uint32_t capacity, uint32_t seed) {
    uint32_t buckets = 1;
    while (buckets < capacity)
        buckets *= 2;
    return (struct offload_parameters){OFFLOAD_LAYOUT, capacity, buckets, seed};
}

static void *map(int fd, size_t size, int protection, size_t offset) {
    void *memory = mmap(NULL, size, protection, MAP_SHARED, fd, (off_t)offset);
    return memory == MAP_FAILED ? NULL : memory;
}

/* A ring is the reader's position, then the writer's, each on a page, and then its entries. */
int table_open(struct offload_table *table) {
    const struct offload_parameters *sizes = &table->parameters;
    const size_t page = (size_t)getpagesize();
    const int both = PROT_READ | PROT_WRITE;
    pthread_mutex_init(&table->lock, NULL);
    table->limit = sizes->capacity;
    const bool is_open =
        (table->owners = calloc(sizes->capacity, sizeof *table->owners)) &&
        (table->queue = calloc(sizes->capacity, sizeof *table->queue)) &&
        (table->events_read = map(table->maps[MAP_EVENTS], page, both, 0)) &&
        (table->events_written =
             map(table->maps[MAP_EVENTS], page + OFFLOAD_EVENTS_SIZE, PROT_READ, page)) &&
        (table->buckets = map(table->maps[MAP_BUCKETS],
                              sizes->bucket_count * sizeof *table->buckets, both, 0)) &&
        (table->records =
             map(table->maps[MAP_RECORDS], sizes->capacity * sizeof *table->records, both, 0));
    return is_open ? 0 : -errno;
}

void table_set_limit(struct offload_table *table, uint32_t limit) {
    table->limit = MIN(limit, table->parameters.capacity);
}

static void fill_queue(struct offload_table *table) {
    const uint32_t capacity = table->parameters.capacity;
    for (uint32_t i = 0, count = 0; i < capacity && !table->has_queue; i++) {
        const uint32_t slot = (table->first_free + i) % capacity;
        if (!table->owners[slot].news)
            table->queue[count++] = slot;
    }
    table->has_queue = true;
}

static uint32_t *bucket_of(const struct offload_table *table, const struct leg_key *key) {
    const uint64_t hash = leg_key_hash(key, table->parameters.seed);
    return table->buckets[hash_bucket(hash, table->parameters.bucket_count)].entries;
}

static uint32_t place_in(uint32_t entry) {
    return (entry & ENTRY_PLACE_MASK) - 1;
}

static void unindex(struct offload_table *table, uint32_t place) {
    uint32_t *entries = bucket_of(table, &table->records[place / 2].legs[place % 2].key);
    for (size_t i = 0; i < BUCKET_ENTRIES; i++)
        if (place_in(entries[i]) == place)
            shared_set(entries[i], 0);
}

/* It replaces an earlier connection with the same key, or if need be any other that has closed. */
static bool add_to_index(struct offload_table *table, uint32_t place) {
    const struct leg_key *key = &table->records[place / 2].legs[place % 2].key;
    uint32_t *entries = bucket_of(table, key), *chosen = NULL;
    for (size_t i = 0; i < BUCKET_ENTRIES; i++) {
        const uint32_t other = place_in(entries[i]);
        if (entries[i] != 0 && leg_key_equal(key, &table->records[other / 2].legs[other % 2].key))
            shared_set(entries[i], 0);
        if (entries[i] == 0 || (!chosen && !table->owners[other / 2].news))
            chosen = &entries[i];
    }
    if (chosen)
        shared_set(*chosen, hash_tag(leg_key_hash(key, table->parameters.seed)) | (place + 1));
    return chosen;
}

static int add_locked(struct offload_table *table, const struct offload_record *offer,
                      struct record_owner owner, nanos now) {
    fill_queue(table);
    const uint32_t slot = table->queue[table->queue_head];
    struct offload_record *record = &table->records[slot];
    if (table->used >= table->limit)
        return -ENOSPC;
    if (record->expires_at - LINGER_TIME + REUSE_DELAY > now)
        return -EAGAIN;
    unindex(table, 2 * slot);
    unindex(table, 2 * slot + 1);
    *record = *offer;
    table->owners[slot] = owner;
    if (!add_to_index(table, 2 * slot) || !add_to_index(table, 2 * slot + 1)) {
        table->owners[slot] = (struct record_owner){0};
        return -ENOSPC;
    }
    table->queue_head = (table->queue_head + 1) % table->parameters.capacity;
    table->used++;
    record_change_state(record, RECORD_UNUSED, RECORD_OFFERED);
    return (int)slot;
}

int table_add(struct offload_table *table, const struct offload_record *offer,
              struct record_owner owner, nanos now) {
    pthread_mutex_lock(&table->lock);
    const int slot = add_locked(table, offer, owner, now);
    pthread_mutex_unlock(&table->lock);
    return slot;
}

int table_adopt(struct offload_table *table, uint32_t slot, struct record_owner owner) {
    if (!table->records || slot >= table->parameters.capacity || table->owners[slot].news)
        return -EBADMSG;
    table->owners[slot] = owner;
    table->used++;
    return 0;
}

void table_release(struct offload_table *table, uint32_t slot, nanos now) {
    const uint32_t capacity = table->parameters.capacity;
    pthread_mutex_lock(&table->lock);
    fill_queue(table);
    const struct record_owner owner = table->owners[slot];
    table->owners[slot] = (struct record_owner){0};
    table->queue[(table->queue_head + capacity - table->used--) % capacity] = slot;
    shared_set(table->records[slot].expires_at, now + LINGER_TIME);
    pthread_mutex_unlock(&table->lock);
    loop_cancel(owner.loop, owner.news);
}

uint32_t table_next_free(struct offload_table *table) {
    pthread_mutex_lock(&table->lock);
    const uint32_t slot = table->has_queue ? table->queue[table->queue_head] : table->first_free;
    pthread_mutex_unlock(&table->lock);
    return slot;
}

/* The program wakes the reader when it adds an entry at the position that the reader has stored. */
void table_deliver_news(struct offload_table *table) {
    const char *ring = (const char *)table->events_written + getpagesize();
    for (uint64_t at = *table->events_read; at < shared_get(*table->events_written);) {
        const struct event *event = (const void *)(ring + at % OFFLOAD_EVENTS_SIZE);
        if (shared_get(event->length) & BPF_RINGBUF_BUSY_BIT)
            return;
        const uint32_t slot = event->slot;
        __atomic_store_n(table->events_read, at += sizeof *event, __ATOMIC_SEQ_CST);
        pthread_mutex_lock(&table->lock);
        if (slot < table->parameters.capacity && table->owners[slot].news)
            loop_post(table->owners[slot].loop, table->owners[slot].news);
        pthread_mutex_unlock(&table->lock);
    }
}

bool record_change_state(struct offload_record *record, enum record_state from,
                         enum record_state to) {
    return __sync_bool_compare_and_swap(&record->state, from, to);
}
