/* The program's view of the table. The loader sets the sizes. */
#pragma once

#include "offload/bpf/segment.h"

#define LOCK_COUNT 256

const volatile struct offload_parameters parameters;

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(key_size, sizeof(uint32_t));
    __uint(value_size, sizeof(struct offload_record));
} records SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(key_size, sizeof(uint32_t));
    __uint(value_size, sizeof(struct offload_bucket));
} buckets SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, OFFLOAD_EVENTS_SIZE);
} events SEC(".maps");

/* For offered records. Memory that a process maps cannot hold a spin lock. */
struct lock {
    struct bpf_spin_lock lock;
    char rest_of_cache_line[60];
};

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, LOCK_COUNT);
    __type(key, uint32_t);
    __type(value, struct lock);
} locks SEC(".maps");

/* A record, seen from the leg that the packet is on. */
struct match {
    struct offload_record *record;
    struct leg *leg;
    struct leg *other;
    uint32_t slot;
    uint32_t side;
};

/* Returns the leg's place, which is twice its record's slot plus its side, or -1. */
__noinline int32_t find_place(const struct leg_key *key) {
    if (!key)
        return -1;
    const uint64_t hash = leg_key_hash(key, parameters.seed);
    const uint32_t index = hash_bucket(hash, parameters.bucket_count);
    const struct offload_bucket *bucket = bpf_map_lookup_elem(&buckets, &index);
    if (!bucket)
        return -1;
#pragma unroll
    for (unsigned i = 0; i < BUCKET_ENTRIES; i++) {
        const uint32_t entry = bucket->entries[i];
        if (entry == 0 || (entry & ~ENTRY_PLACE_MASK) != hash_tag(hash))
            continue;
        const uint32_t place = (entry & ENTRY_PLACE_MASK) - 1, slot = place / 2;
        const struct offload_record *record = bpf_map_lookup_elem(&records, &slot);
        if (record && leg_key_equal(key, &record->legs[place % 2].key))
            return (int32_t)place;
    }
    return -1;
}

INLINE uint32_t state_of(const struct offload_record *record) {
    return *(const volatile uint32_t *)&record->state;
}

/* Whether the key is that of a connection whose packets are the program's business. */
INLINE bool find(const struct leg_key *key, struct match *match) {
    const int32_t place = find_place(key);
    if (place < 0)
        return false;
    const uint32_t slot = (uint32_t)place / 2, side = (uint32_t)place % 2;
    struct offload_record *record = bpf_map_lookup_elem(&records, &slot);
    if (!record)
        return false;
    *match = (struct match){record, &record->legs[side], &record->legs[side ^ 1], slot, side};
    return state_of(record) != RECORD_UNUSED && !match->leg->is_reused &&
           (record->expires_at == 0 || (int64_t)bpf_ktime_get_coarse_ns() < record->expires_at);
}

INLINE bool change_state(struct offload_record *record, uint32_t from, uint32_t to) {
    return __sync_val_compare_and_swap(&record->state, from, to) == from;
}

/* The daemon also looks by itself, so news that finds the ring full is only late. */
INLINE void tell_daemon(const struct match *match) {
    uint32_t slot = match->slot;
    bpf_ringbuf_output(&events, &slot, sizeof slot, 0);
}
