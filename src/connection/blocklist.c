#include "connection/blocklist.h"

#include <errno.h>
#include <stdatomic.h>

#include "base/memory.h"

#define RETRY_TIME SECOND

static bool is_same_source(const struct cidr *a, const struct cidr *b) {
    return a->bits == b->bits && ip_equal(&a->network, &b->network);
}

static struct cidr_set *build_set(const struct block *blocks, size_t count) {
    cleanup_free struct cidr *ranges = alloc_array(count, sizeof *ranges);
    if (!ranges)
        return NULL;
    for (size_t i = 0; i < count; i++)
        ranges[i] = blocks[i].source;
    return cidr_set_new(ranges, count);
}

/* Takes over `blocks`. */
static int publish(struct blocklist *list, struct block *blocks, size_t count) {
    cleanup_free struct cidr_set *set = count > 0 ? build_set(blocks, count) : NULL;
    if (count > 0 && !set) {
        free(blocks);
        return -ENOMEM;
    }
    free(list->blocks);
    list->blocks = blocks;
    list->count = count;
    pthread_mutex_lock(&list->lock);
    set = atomic_exchange(&list->set, set);
    pthread_mutex_unlock(&list->lock);

    nanos earliest = NEVER;
    for (size_t i = 0; i < count; i++)
        earliest = MIN(earliest, blocks[i].expires);
    loop_set_timer(list->loop, &list->expiry, earliest);
    return 0;
}

/* Publishes the blocks that have not expired, less `removed`, plus `added`; either may be NULL. */
static int rebuild(struct blocklist *list, const struct cidr *removed, const struct block *added) {
    struct block *blocks = calloc(list->count + 1, sizeof *blocks);
    if (!blocks)
        return -ENOMEM;
    size_t count = 0;
    for (size_t i = 0; i < list->count; i++) {
        const struct block *block = &list->blocks[i];
        if (block->expires > loop_now(list->loop) &&
            !(removed && is_same_source(&block->source, removed)))
            blocks[count++] = *block;
    }
    if (added)
        blocks[count++] = *added;
    return publish(list, blocks, count);
}

static bool has_block(const struct blocklist *list, const struct cidr *source) {
    for (size_t i = 0; i < list->count; i++)
        if (is_same_source(&list->blocks[i].source, source))
            return true;
    return false;
}

static void on_expiry(struct timer *timer) {
    struct blocklist *list = container_of(timer, struct blocklist, expiry);
    if (rebuild(list, NULL, NULL) < 0)
        loop_set_timer(list->loop, timer, loop_now(list->loop) + RETRY_TIME);
}

void blocklist_init(struct blocklist *list, struct loop *loop) {
    *list = (struct blocklist){.loop = loop, .expiry.fire = on_expiry};
    pthread_mutex_init(&list->lock, NULL);
}

int blocklist_add(struct blocklist *list, const struct block *block) {
    if (list->count >= BLOCKLIST_MAX && !has_block(list, &block->source))
        return -E2BIG;
    return rebuild(list, &block->source, block);
}

int blocklist_remove(struct blocklist *list, const struct cidr *source) {
    return has_block(list, source) ? rebuild(list, source, NULL) : -ENOENT;
}

int blocklist_replace(struct blocklist *list, const struct block *blocks, size_t count) {
    struct block *copy = alloc_array(count, sizeof *copy);
    return copy ? publish(list, memcpy(copy, blocks, count * sizeof *copy), count) : -ENOMEM;
}

bool blocklist_contains(struct blocklist *list, const struct ip *ip) {
    if (!list->set)
        return false;
    pthread_mutex_lock(&list->lock);
    const bool blocked = list->set && cidr_set_contains(list->set, ip);
    pthread_mutex_unlock(&list->lock);
    return blocked;
}
