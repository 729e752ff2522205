#include "service/snapshot.h"

#include <stdio.h>

#include "base/log_file.h"
#include "base/memory.h"
#include "base/sink.h"
#include "listen/bind.h"
#include "pool/source_address.h"
#include "service/certificates.h"
#include "service/descriptor_limit.h"
#include "service/listener_identity.h"
#include "service/pool_identity.h"
#include "service/proxy_loop.h"
#include "service/service.h"

void prepared_init(struct prepared *prepared, const struct config *settings) {
    *prepared = (struct prepared){.access_log = settings->log.access, .access_log_fd = -1};
}

void prepared_free(struct prepared *prepared) {
    known_hosts_clear(&prepared->hosts);
    certificate_sources_clear(&prepared->certificates);
    fd_close(&prepared->access_log_fd);
}

struct snapshot *snapshot_new(size_t listener_count, size_t pool_count) {
    cleanup_snapshot struct snapshot *snapshot = malloc(sizeof *snapshot);
    if (!snapshot)
        return NULL;
    *snapshot =
        (struct snapshot){.purpose = FOR_SERVICE,
                          .listeners = alloc_array(listener_count, sizeof(struct listener *)),
                          .pools = alloc_array(pool_count, sizeof(struct pool *)),
                          .pool_settings = alloc_array(pool_count, sizeof(struct config_part *)),
                          .access_log_fd = -1};
    if (!snapshot->listeners || !snapshot->pools || !snapshot->pool_settings)
        return NULL;
    snapshot->listener_count = listener_count;
    snapshot->pool_count = pool_count;
    return take_pointer(snapshot);
}

static int copy_parts(struct snapshot *snapshot) {
    const struct config *config = snapshot->source;
    bool ok = (snapshot->settings = config_part_copy(PART_GLOBALS, config));
    for (size_t i = 0; ok && i < config->listener_count; i++)
        ok = (snapshot->listeners[i] =
                  listener_new(config_part_copy(PART_LISTENER, &config->listeners[i])));
    for (size_t i = 0; ok && i < config->pool_count; i++)
        ok = (snapshot->pool_settings[i] = config_part_copy(PART_POOL, &config->pools[i]));
    return ok ? 0 : -ENOMEM;
}

static int verify_sources(const struct snapshot *snapshot, struct buffer *errors) {
    int result = 0;
    for (size_t i = 0; i < snapshot->pool_count && snapshot->purpose != FOR_CHECK; i++)
        result = source_verify(&snapshot->source->pools[i], errors) ?: result;
    return result;
}

static int add_binding(struct snapshot *snapshot, struct binding binding,
                       const struct prepared *prepared, struct buffer *errors) {
    const enum endpoint_kind kind = binding.endpoint->kind;
    if (kind == ENDPOINT_UNSET ||
        (snapshot->purpose == FOR_CHECK && (kind == ENDPOINT_HOST || kind == ENDPOINT_SYSTEMD)))
        return 0;
    if (kind == ENDPOINT_SYSTEMD)
        return bindings_add(&snapshot->bindings, &binding);
    return known_hosts_add_bindings(prepared ? prepared->hosts : NULL, &snapshot->bindings, binding,
                                    errors);
}

static int add_bindings(struct snapshot *snapshot, const struct prepared *prepared,
                        struct buffer *errors) {
    const struct config *config = snapshot->source;
    int result = 0;
    for (size_t i = 0; i < config->listener_count; i++) {
        for (size_t j = 0; j < config->listeners[i].listen_count; j++) {
            const struct listen_config *listen = &config->listeners[i].listen[j];
            const struct binding binding = {.role = ROLE_LISTENER,
                                            .listener = snapshot->listeners[i],
                                            .endpoint = &listen->address,
                                            .position = j,
                                            .origin = listen->origin};
            result = add_binding(snapshot, binding, prepared, errors) ?: result;
        }
    }
    const struct binding metrics = {.role = ROLE_METRICS, .endpoint = &config->metrics};
    result = add_binding(snapshot, metrics, prepared, errors) ?: result;
    return bindings_set_options(&snapshot->bindings, snapshot->purpose != FOR_CHECK, errors)
               ?: result;
}

/* Binding a range until descriptors run out would starve the connections that are open. */
static int check_descriptors(const struct snapshot *snapshot, struct buffer *errors) {
    const struct bindings *bindings = &snapshot->bindings;
    const struct listen_sockets *sockets = &snapshot->service->sockets;
    const size_t added = bind_count_new(bindings, sockets);
    const size_t needed = descriptor_limit_needed(HASH_COUNT(sockets->by_key) + added);
    if (added == 0 || needed <= descriptor_limit())
        return 0;
    for (size_t i = bindings->count; i-- > 0;) {
        if (bindings->items[i].continues_range) {
            config_error(errors, &bindings->items[i].origin,
                         "each port of a range takes a descriptor, and new ports open before old "
                         "ones close, so the limit on open files must be at least %zu, and it is "
                         "%zu; raise it with LimitNOFILE= or ulimit -n",
                         needed, descriptor_limit());
            return -EMFILE;
        }
    }
    return 0;
}

static int check_io_uring(const struct snapshot *snapshot, struct buffer *errors) {
    if (snapshot->source->tuning.io_uring != FEATURE_ON || snapshot->purpose == FOR_CHECK)
        return 0;
    struct batch batch = {};
    const int result = batch_open_ring(&batch);
    batch_close_ring(&batch);
    return result == 0 ? 0
                       : buffer_fail(errors, result,
                                     "tuning.io_uring is on, but io_uring is not available: %s\n",
                                     strerror(-result));
}

static int open_access_log(struct snapshot *snapshot, struct prepared *prepared,
                           struct buffer *errors) {
    const char *destination = snapshot->source->log.access;
    if (!destination || snapshot->purpose == FOR_CHECK)
        return 0;
    if (prepared && prepared->access_log && strcmp(prepared->access_log, destination) == 0) {
        snapshot->access_log_fd = fd_take(&prepared->access_log_fd);
        if (snapshot->access_log_fd >= 0)
            prepared->access_log = NULL;
        return 0;
    }
    const int result = snapshot->purpose == FOR_DRY_RUN
                           ? log_file_check(destination)
                           : (snapshot->access_log_fd = log_file_open(destination));
    return result >= 0 ? 0
                       : buffer_fail(errors, result, "cannot open the access log %s: %s\n",
                                     destination, strerror(-result));
}

/* Most steps leave it to this to say that memory ran out. */
static int explain(int result, struct buffer *errors) {
    return result == -ENOMEM ? buffer_fail(errors, result, "out of memory\n") : result;
}

int snapshot_load(struct config *config, enum snapshot_purpose purpose,
                  const struct snapshot *running, struct prepared *prepared, struct snapshot **made,
                  struct buffer *errors) {
    cleanup_snapshot struct snapshot *snapshot =
        snapshot_new(config->listener_count, config->pool_count);
    if (!snapshot) {
        config_free(&config);
        return explain(-ENOMEM, errors);
    }
    snapshot->purpose = purpose;
    snapshot->source = config;
    snapshot->bindings.has_sockets = prepared && prepared->has_sockets;
    if (copy_parts(snapshot) < 0)
        return explain(-ENOMEM, errors);
    const struct certificate_loader loader = {.running = running ? running->certificates : NULL,
                                              .rehearsed = prepared ? prepared->certificates : NULL,
                                              .is_strict = purpose == FOR_CHECK};
    int result = certificates_load(snapshot, &loader, errors);
    result = verify_sources(snapshot, errors) ?: result;
    result = add_bindings(snapshot, prepared, errors) ?: result;
    result = check_io_uring(snapshot, errors) ?: result ?: open_access_log(snapshot, prepared, errors);
    if (result == 0)
        *made = take_pointer(snapshot);
    return explain(result, errors);
}

static int stage_pools(struct snapshot *snapshot, struct service *service) {
    struct pools *pools = &service->pools;
    cleanup(pool_identities_free) struct pool_identities identities = {0};
    if (pool_identities_find(&identities, service->snapshot, snapshot) < 0)
        return -ENOMEM;
    for (size_t i = 0; i < snapshot->pool_count; i++) {
        const struct pool_config *config = snapshot->pool_settings[i]->pool;
        struct pool *renamed = names_find(&identities.renamed, config->name);
        if (renamed && pool_rename(renamed, config->name) < 0)
            return -ENOMEM;
        snapshot->pools[i] = pools_get(pools, config->name);
        if (!snapshot->pools[i] || pool_stage(snapshot->pools[i], snapshot->pool_settings[i]) < 0 ||
            certificates_link_pool(snapshot->pools[i]->staged, &snapshot->certificates) < 0)
            return -ENOMEM;
        pool_identities_choose_active(&identities, snapshot->pools[i]);
    }
    int result = 0;
    for (size_t i = 0; i < snapshot->listener_count && result == 0; i++)
        result = listener_link_pools(snapshot->listeners[i], pools);
    return result;
}

static int add_control_binding(struct snapshot *snapshot, const struct admin_server *admin) {
    const char *path = snapshot->source->control;
    struct binding binding = {.role = ROLE_CONTROL, .is_optional = !path};
    struct address *address = &binding.at.address;
    if (path) {
        address->local.sun_family = AF_UNIX;
        snprintf(address->local.sun_path, sizeof address->local.sun_path, "%s", path);
    } else if (admin) {
        admin->locate_control(address);
    }
    return address_is_unix(address) ? bindings_add(&snapshot->bindings, &binding) : 0;
}

/* A name that loops is only taken out of service, like any other that resolves badly. */
static int refuse_proxy_loops(const struct snapshot *snapshot, struct buffer *errors) {
    proxy_loops_mark(&snapshot->bindings, snapshot->pools, snapshot->pool_count);
    for (size_t i = 0; i < snapshot->pool_count; i++) {
        struct server_set *set = pool_latest_set(snapshot->pools[i]);
        for_each_source (source, set) {
            const struct member *member = source->members.items;
            if (source->name || !member->looping)
                continue;
            config_error(errors, &snapshot->source->pools[i].servers[source - set->sources].origin,
                         "proxy loop: server %s is this daemon's own listener, and leads back to "
                         "pool %s",
                         member->server->label, snapshot->pools[i]->name);
            return -EDEADLK;
        }
    }
    return 0;
}

int snapshot_add_acceptors(struct snapshot *snapshot) {
    const struct bindings *bindings = &snapshot->bindings;
    size_t admin_bindings = 0;
    for (size_t i = 0; i < bindings->count; i++)
        admin_bindings += bindings->items[i].role != ROLE_LISTENER;
    snapshot->admin_acceptors = alloc_array(admin_bindings, sizeof(struct admin_acceptor));
    snapshot->boss_acceptors =
        alloc_array(snapshot->service->boss_count * bindings->count, sizeof(struct boss_acceptor));
    return snapshot->admin_acceptors && snapshot->boss_acceptors ? 0 : -ENOMEM;
}

static int start_access_sink(struct snapshot *snapshot, struct service *service) {
    if (snapshot->access_log_fd < 0 || service->access_sink)
        return 0;
    service->access_sink = sink_new(snapshot->access_log_fd, "access-log");
    if (service->access_sink)
        snapshot->access_log_fd = -1;
    return service->access_sink ? 0 : -ENOMEM;
}

int snapshot_prepare(struct snapshot *snapshot, struct service *service, struct buffer *errors) {
    struct bindings *bindings = &snapshot->bindings;
    snapshot->service = service;
    int result = stage_pools(snapshot, service) ?: add_control_binding(snapshot, service->admin);
    if (result == 0 && snapshot->purpose != FOR_CHECK)
        result = check_descriptors(snapshot, errors)
                     ?: bind_sockets(bindings, &service->sockets, errors);
    result = result ?: bindings_index(bindings) ?: refuse_proxy_loops(snapshot, errors);
    /* Listening comes last, so that no client connects to a socket that a failure then takes away.
     */
    if (result == 0 && snapshot->purpose == FOR_SERVICE)
        result = snapshot_add_acceptors(snapshot) ?: listeners_match(snapshot, &service->listeners)
                 ?: start_access_sink(snapshot, service) ?: bind_listen(bindings, &service->sockets, errors);
    return explain(result, errors);
}

int snapshot_diff(const struct snapshot *before, const struct snapshot *after, struct buffer *out) {
    cleanup_free struct listener_config *listeners =
        alloc_array(before->listener_count, sizeof *listeners);
    cleanup_free struct pool_config *pools = alloc_array(before->pool_count, sizeof *pools);
    if (!listeners || !pools)
        return -ENOMEM;
    struct config whole = *before->settings->globals;
    whole.listeners = listeners;
    whole.pools = pools;
    for (; whole.listener_count < before->listener_count; whole.listener_count++)
        listeners[whole.listener_count] = *before->listeners[whole.listener_count]->config;
    for (; whole.pool_count < before->pool_count; whole.pool_count++)
        pools[whole.pool_count] = *before->pools[whole.pool_count]->set->config;
    config_diff(&whole, after->source, out);
    return out->failed ? -ENOMEM : 0;
}

void snapshot_drop_source(struct snapshot *snapshot) {
    for (size_t i = 0; snapshot->pool_settings && i < snapshot->pool_count; i++)
        config_part_put(snapshot->pool_settings[i]);
    free(take_pointer(snapshot->pool_settings));
    fd_close(&snapshot->access_log_fd);
    config_free(&snapshot->source);
}

void snapshot_free(struct snapshot **snapshot_pointer) {
    cleanup_free struct snapshot *snapshot = take_pointer(*snapshot_pointer);
    if (!snapshot)
        return;
    bindings_clear(&snapshot->bindings, snapshot->service ? &snapshot->service->sockets : NULL);
    for (size_t i = 0; i < snapshot->listener_count; i++)
        listener_put(snapshot->listeners[i]);
    for (size_t i = 0; i < snapshot->pool_count; i++) {
        if (snapshot->pools[i] && snapshot->pools[i]->staged)
            pool_discard(snapshot->pools[i]);
        pool_put(snapshot->pools[i]);
    }
    snapshot_drop_source(snapshot);
    certificate_sources_clear(&snapshot->certificates);
    config_part_put(snapshot->settings);
    free(snapshot->listeners);
    free(snapshot->pools);
    free(snapshot->boss_acceptors);
    free(snapshot->admin_acceptors);
}
