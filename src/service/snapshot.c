#include "service/snapshot.h"

#include <errno.h>
#include <openssl/ssl.h>

#include "base/memory.h"
#include "pool/probe.h"
#include "service/service.h"

static bool build_listeners(struct snapshot *snapshot) {
    for (size_t i = 0; i < snapshot->config->listener_count; i++) {
        struct listener *listener = &snapshot->listeners[i];
        const struct listener_config *config = &snapshot->config->listeners[i];
        if (listener_init(listener, config, &snapshot->lease) < 0)
            return false;
        HASH_ADD_KEYPTR(hh, snapshot->by_name, config->name, strlen(config->name), listener);
        if (!hash_added(listener))
            return false;
    }
    return true;
}

struct snapshot *snapshot_new(struct shared_config *owner) {
    struct snapshot *snapshot = owner ? calloc(1, sizeof *snapshot) : NULL;
    if (!snapshot) {
        shared_config_unref(owner);
        return NULL;
    }
    const struct config *config = owner->config;
    snapshot->owner = owner;
    snapshot->config = config;
    snapshot->listeners = alloc_array(config->listener_count, sizeof snapshot->listeners[0]);
    snapshot->pools = alloc_array(config->pool_count, sizeof(struct pool *));
    snapshot->tls = alloc_array(config->pool_count, sizeof(SSL_CTX *));
    if (!snapshot->listeners || !snapshot->pools || !snapshot->tls || !build_listeners(snapshot))
        snapshot_free(take_pointer(snapshot));
    return snapshot;
}

bool snapshot_load_tls(struct snapshot *snapshot, struct buffer *errors) {
    bool ok = true;
    for (size_t i = 0; i < snapshot->config->pool_count; i++) {
        const struct check_config *check = &snapshot->config->pools[i].check;
        const char *error = NULL;
        if (check->enabled && check->tls)
            snapshot->tls[i] = probe_tls_new(check, &error);
        if (error)
            config_error(errors, &check->origin, "cannot load %s: %s",
                         check->ca ? check->ca : "TLS", error);
        ok = ok && !error;
    }
    return ok;
}

int snapshot_stage(struct snapshot *snapshot, struct service *service) {
    const struct config *config = snapshot->config;
    snapshot->service = service;
    for (size_t i = 0; i < config->pool_count; i++) {
        const struct pool_settings settings = {&config->pools[i], snapshot->owner,
                                               snapshot->tls[i]};
        snapshot->pools[i] = pools_get(&service->pools, config->pools[i].name);
        if (!snapshot->pools[i] || pool_stage(snapshot->pools[i], &settings) < 0)
            return -ENOMEM;
    }
    for (size_t i = 0; i < config->listener_count; i++)
        listener_link(&snapshot->listeners[i], &service->pools);
    return 0;
}

int snapshot_set_account(struct snapshot *snapshot, size_t index, struct account *account) {
    if (!account)
        account = account_new(snapshot->service->workers.count);
    if (!account)
        return -ENOMEM;
    account->users++;
    snapshot->listeners[index].account = account;
    return 0;
}

static void on_lease_ended(struct task *task) {
    struct snapshot *snapshot = container_of(task, struct snapshot, lease.ended);
    TAILQ_REMOVE(&snapshot->service->snapshots, snapshot, link);
    snapshot_free(snapshot);
}

void snapshot_publish(struct snapshot *snapshot) {
    struct service *service = snapshot->service;
    snapshot->generation = ++service->pools.generation;
    for (size_t i = 0; i < snapshot->config->pool_count; i++) {
        snapshot->pools[i]->generation = snapshot->generation;
        pool_commit(snapshot->pools[i]);
    }
    for (size_t i = 0; i < snapshot->config->listener_count; i++)
        snapshot->listeners[i].account->counts_sources =
            snapshot->config->listeners[i].limits.per_source > 0;
    snapshot->lease = (struct lease){1, service->loop, {.run = on_lease_ended}};
    TAILQ_INSERT_HEAD(&service->snapshots, snapshot, link);
}

/* The totals keep what a listener counted, so that they never run backwards. */
static void release_account(struct service *service, struct account *account) {
    if (!account || --account->users > 0)
        return;
    const struct totals totals = account_totals(account);
    totals_add(&service->retired, &totals);
    account_free(account);
}

void snapshot_free(struct snapshot *snapshot) {
    if (!snapshot)
        return;
    HASH_CLEAR(hh, snapshot->by_name);
    for (size_t i = 0; snapshot->listeners && i < snapshot->config->listener_count; i++) {
        release_account(snapshot->service, snapshot->listeners[i].account);
        listener_clear(&snapshot->listeners[i]);
    }
    for (size_t i = 0; snapshot->pools && snapshot->tls && i < snapshot->config->pool_count; i++) {
        if (snapshot->pools[i] && snapshot->generation == 0)
            pool_discard(snapshot->pools[i]);
        pool_put(snapshot->pools[i]);
        SSL_CTX_free(snapshot->tls[i]);
    }
    free(snapshot->listeners);
    free(snapshot->pools);
    free(snapshot->tls);
    buffer_free(&snapshot->text);
    shared_config_unref(snapshot->owner);
    free(snapshot);
}

const struct listener *snapshot_find_listener(const struct snapshot *snapshot, const char *name) {
    const struct listener *listener;
    HASH_FIND_STR(snapshot->by_name, name, listener);
    return listener;
}
