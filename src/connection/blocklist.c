#include "connection/blocklist.h"

#include <errno.h>

_Static_assert(sizeof(struct cidr) == sizeof(struct ip) + 1, "a hash key must have no padding");

static struct blocklist_entry *find(const struct blocklist *list, const struct cidr *source) {
    struct blocklist_entry *entry;
    HASH_FIND(hh, list->entries, source, sizeof *source, entry);
    return entry;
}

static void on_expiry(struct timer *timer) {
    const struct blocklist_entry *entry = container_of(timer, struct blocklist_entry, expiry);
    blocklist_remove(entry->list, &entry->block.source);
}

void blocklist_init(struct blocklist *list, struct loop *loop) {
    *list = (struct blocklist){.loop = loop};
    pthread_mutex_init(&list->lock, NULL);
}

int blocklist_add(struct blocklist *list, const struct block *block) {
    const struct cidr *source = &block->source;
    struct blocklist_entry *entry = find(list, source);
    if (!entry) {
        if (list->count >= BLOCKLIST_MAX)
            return -E2BIG;
        entry = malloc(sizeof *entry);
        if (!entry)
            return -ENOMEM;
        *entry = (struct blocklist_entry){.block = *block, .list = list, .expiry.fire = on_expiry};
        pthread_mutex_lock(&list->lock);
        HASH_ADD(hh, list->entries, block.source, sizeof *source, entry);
        list->prefix_counts[ip_is_v4(&source->network)][source->bits] += hash_added(entry);
        pthread_mutex_unlock(&list->lock);
        if (!hash_added(entry)) {
            free(entry);
            return -ENOMEM;
        }
        list->count++;
    }
    entry->block.expires = block->expires;
    loop_set_timer(list->loop, &entry->expiry, block->expires);
    return 0;
}

int blocklist_remove(struct blocklist *list, const struct cidr *source) {
    cleanup_free struct blocklist_entry *entry = find(list, source);
    if (!entry)
        return -ENOENT;
    loop_set_timer(list->loop, &entry->expiry, NEVER);
    pthread_mutex_lock(&list->lock);
    HASH_DEL(list->entries, entry);
    list->prefix_counts[ip_is_v4(&source->network)][source->bits]--;
    pthread_mutex_unlock(&list->lock);
    list->count--;
    return 0;
}

bool blocklist_contains(struct blocklist *list, const struct ip *ip) {
    if (list->count == 0)
        return false;
    const bool is_v4 = ip_is_v4(ip);
    const int shortest = is_v4 ? 96 : 0;
    struct cidr range = {.network = *ip};
    bool blocked = false;
    pthread_mutex_lock(&list->lock);
    /* Widen the range one bit at a time, from the address itself to its whole family. */
    for (int bits = 128; bits >= shortest && !blocked; bits--) {
        range.bits = (uint8_t)bits;
        if (bits < 128)
            range.network.bytes[bits / 8] &= (uint8_t) ~(0x80 >> bits % 8);
        blocked = list->prefix_counts[is_v4][bits] > 0 && find(list, &range);
    }
    pthread_mutex_unlock(&list->lock);
    return blocked;
}
