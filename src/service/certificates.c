#include "service/certificates.h"

static int link_listener(struct listener *listener, struct certificate_source **sources) {
    if (!listener->config->tls.enabled)
        return 0;
    listener->tls = tls_context_for_listener(listener->config, sources);
    return listener->tls ? 0 : -ENOMEM;
}

static int make_pool_tls(const struct pool_config *config, struct certificate_source **sources,
                         struct pool_tls *made) {
    if (config->tls.enabled && !(made->traffic = tls_context_for_pool(config, sources)))
        return -ENOMEM;
    if (config->check.enabled && config->check.tls &&
        !(made->checks = tls_context_for_check(config, sources)))
        return -ENOMEM;
    return 0;
}

int certificates_link_pool(struct server_set *set, struct certificate_source **sources) {
    return make_pool_tls(set->config, sources, &set->tls);
}

/* Each bad file gets a line that points at the first setting to name it. */
static int load_context(const struct tls_context *context, const struct origin *origin,
                        const struct certificate_loader *loader, struct buffer *errors) {
    if (!context)
        return 0;
    cleanup_buffer struct buffer lines = {0};
    int result = context->own ? certificate_source_load(context->own, loader, &lines) : 0;
    if (context->authorities)
        result = certificate_source_load(context->authorities, loader, &lines) ?: result;
    char *rest = lines.data;
    for (const char *line; (line = strsep(&rest, "\n"));)
        if (line[0])
            config_error(errors, origin, "%s", line);
    return result;
}

static int load_pool(const struct pool_config *config, struct certificate_source **sources,
                     const struct certificate_loader *loader, struct buffer *errors) {
    struct pool_tls tls = {0};
    int result = make_pool_tls(config, sources, &tls);
    result = load_context(tls.traffic, &config->tls.origin, loader, errors) ?: result;
    result = load_context(tls.checks, &config->check.origin, loader, errors) ?: result;
    tls_context_put(tls.traffic);
    tls_context_put(tls.checks);
    return result;
}

int certificates_load(struct snapshot *snapshot, const struct certificate_loader *loader,
                      struct buffer *errors) {
    const struct config *config = snapshot->source;
    int result = 0;
    certificate_sources_detach(loader->running); /* here, since it is off the loops */
    for (size_t i = 0; i < config->listener_count; i++) {
        struct listener *listener = snapshot->listeners[i];
        result = link_listener(listener, &snapshot->certificates)
                     ?: load_context(listener->tls, &config->listeners[i].tls.origin, loader, errors)
                     ?: result;
    }
    for (size_t i = 0; i < config->pool_count; i++)
        result = load_pool(&config->pools[i], &snapshot->certificates, loader, errors) ?: result;
    if (snapshot->certificates)
        tls_warm_up();
    return result;
}

static void save_if_retired(const struct tls_context *context, struct certificate_source *in_force,
                            struct state_writer *writer) {
    if (!context)
        return;
    struct certificate_source *const sources[] = {context->own, context->authorities};
    for (size_t i = 0; i < ARRAY_SIZE(sources); i++)
        if (sources[i] && !certificate_sources_find(in_force, sources[i]))
            certificate_source_save(sources[i], NULL, writer);
}

void certificates_save(const struct service *service, struct state_writer *writer) {
    struct certificate_source *in_force = service->snapshot->certificates;
    hash_for_each (source, in_force)
        certificate_source_save(source, NULL, writer);
    const struct listener *listener;
    TAILQ_FOREACH (listener, &service->listeners.versions, link)
        save_if_retired(listener->tls, in_force, writer);
    hash_for_each (pool, service->pools.by_name) {
        save_if_retired(pool->set->tls.traffic, in_force, writer);
        save_if_retired(pool->set->tls.checks, in_force, writer);
    }
    /* The buffer has grown to hold the largest bundle, and the exec would free it in the pause. */
    if (writer->fd >= 0 && state_flush(writer) == 0)
        buffer_free(&writer->out);
}

int certificates_restore(struct service *service, const struct state_reader *reader,
                         struct certificate_source **sources) {
    int result = certificate_sources_restore(sources, reader);
    struct listener *listener;
    TAILQ_FOREACH (listener, &service->listeners.versions, link)
        result = result ?: link_listener(listener, sources);
    hash_for_each (pool, service->pools.by_name)
        result = result ?: certificates_link_pool(pool->set, sources);
    return result;
}
