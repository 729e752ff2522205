#include "service/listener_identity.h"

#include "config/names.h"
#include "pool/host_name.h"

/* A pool that is written in place is renamed with its listener, which must not end a drain. */
static void copy_drain_marks(const struct pool *old, struct pool *renamed) {
    if (!old || !renamed || renamed->set)
        return;
    hash_for_each (server, renamed->servers) {
        const struct server *before;
        HASH_FIND_STR(old->servers, server->label, before);
        server->drained = before && before->drained;
    }
    hash_for_each (name, renamed->host_names) {
        const struct host_name *before;
        HASH_FIND_STR(old->host_names, name->label, before);
        name->drained = before && before->drained;
    }
}

int listeners_match(struct snapshot *snapshot, struct listeners *listeners) {
    bool out_of_memory = false;
    NAMES(by_name, &out_of_memory);
    struct listener_stats *stats;
    TAILQ_FOREACH (stats, &listeners->stats.all, link) {
        stats->is_inherited = false;
        names_add(&by_name, stats->name, stats);
    }
    int result = out_of_memory ? -ENOMEM : 0;
    for (size_t i = 0; i < snapshot->listener_count && result == 0; i++) {
        if ((stats = names_find(&by_name, snapshot->listeners[i]->config->name))) {
            stats->is_inherited = true;
            result = listener_set_stats(snapshot->listeners[i], listeners, stats);
        }
    }
    for (size_t i = 0; i < snapshot->bindings.count && result == 0; i++) {
        struct listener *listener = snapshot->bindings.items[i].listener;
        const struct listener *old = listener ? snapshot->bindings.items[i].socket->listener : NULL;
        if (old && !listener->terms && !old->terms->stats->is_inherited) {
            old->terms->stats->is_inherited = true;
            copy_drain_marks(old->to, listener->to);
            result = listener_set_stats(listener, listeners, old->terms->stats);
        }
    }
    for (size_t i = 0; i < snapshot->listener_count && result == 0; i++)
        if (!snapshot->listeners[i]->terms)
            result = listener_set_stats(snapshot->listeners[i], listeners, NULL);
    return result;
}
