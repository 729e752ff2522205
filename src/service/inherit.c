#include "service/inherit.h"

#include "pool/lookup.h"
#include "service/service.h"

/* Passes on the account of `name` in `from`, and returns that listener, unless it is taken. */
static const struct listener *inherit_account(struct plan *plan, const struct listener *heir,
                                              const struct snapshot *from, const char *name) {
    const uint64_t mark = plan->service->last_account_mark;
    const struct listener *old = !heir->account ? snapshot_find_listener(from, name) : NULL;
    if (!old || old->account->mark == mark)
        return NULL;
    old->account->mark = mark;
    snapshot_set_account(plan->snapshot, (size_t)(heir - plan->snapshot->listeners), old->account);
    return old;
}

static void inherit_by_name(struct plan *plan, const struct snapshot *from) {
    for (size_t i = 0; i < plan->snapshot->config->listener_count; i++) {
        const struct listener *listener = &plan->snapshot->listeners[i];
        inherit_account(plan, listener, from, listener->config->name);
    }
}

/* A pool that is written in place is renamed with its listener, which must not end a drain. */
static void inherit_drains(const struct pool *old, struct pool *heir) {
    if (!old || !heir || heir->roster)
        return;
    hash_for_each (server, heir->servers) {
        const struct server *before;
        HASH_FIND_STR(old->servers, server->label, before);
        server->drained = before && before->drained;
    }
    hash_for_each (lookup, heir->lookups) {
        const struct lookup *before;
        HASH_FIND_STR(old->lookups, lookup->label, before);
        lookup->drained = before && before->drained;
    }
}

static void inherit_by_socket(struct plan *plan, const struct snapshot *from) {
    for (size_t i = 0; from && i < plan->entrances.count; i++) {
        const struct entrance *entrance = &plan->entrances.items[i];
        const struct listener *heir = entrance->listener;
        const struct listener *old =
            heir ? inherit_account(plan, heir, from, entrance->binding->owner) : NULL;
        if (old)
            inherit_drains(old->to, heir->to);
    }
}

bool inherit_accounts(struct plan *plan) {
    struct snapshot *snapshot = plan->snapshot;
    const struct snapshot *from;
    plan->service->last_account_mark++;
    TAILQ_FOREACH (from, &plan->service->snapshots, link)
        inherit_by_name(plan, from);
    inherit_by_socket(plan, TAILQ_FIRST(&plan->service->snapshots));
    for (size_t i = 0; i < snapshot->config->listener_count; i++)
        if (!snapshot->listeners[i].account && snapshot_set_account(snapshot, i, NULL) < 0)
            return false;
    return true;
}
