/* Finds listening addresses that could not all be bound together, without binding any. */
#include "config/build.h"

#include <stdio.h>

/* Host names are not resolved here, so only ":PORT" is sure to overlap one. */
static bool overlaps(const struct endpoint *range, const struct endpoint *b) {
    const struct endpoint single = endpoint_with_port(range, b->port), *a = &single;
    if (a->kind != ENDPOINT_ADDRESS || b->kind != ENDPOINT_ADDRESS)
        return a->kind == ENDPOINT_ANY || b->kind == ENDPOINT_ANY;
    return listen_overlaps(&(struct listen_address){.address = a->address},
                           &(struct listen_address){.address = b->address});
}

/*
 * Adds one port of `listen` to `seen`, and returns an earlier address that it overlaps. Two
 * different addresses overlap only through a wildcard, so it is enough to compare with the port's
 * first address of each kind. That keeps the whole check linear.
 */
static const struct listen_config *add_port(struct names *seen, const struct listen_config *listen,
                                            uint16_t port) {
    enum {
        ANY,
        HOST,
        V4,
        V4_WILDCARD,
        V6,
        V6_WILDCARD,
        KINDS
    };
    const struct endpoint endpoint = endpoint_with_port(&listen->address, port);
    const bool has_port = endpoint.kind != ENDPOINT_SYSTEMD && !address_is_unix(&endpoint.address);
    if (endpoint.kind == ENDPOINT_UNSET || (has_port && endpoint.port == 0))
        return NULL;
    char key[ENDPOINT_TEXT_MAX];
    const struct listen_config *found = names_add(seen, endpoint_format(&endpoint, key), listen);

    const struct ip ip = address_peer(&endpoint.address).ip;
    const int own = endpoint.kind == ENDPOINT_ANY ? ANY
                    : endpoint.kind == ENDPOINT_HOST
                        ? HOST
                        : (ip_is_v4(&ip) ? V4 : V6) + ip_is_wildcard(&ip);
    for (int kind = 0; has_port && kind < KINDS; kind++) {
        snprintf(key, sizeof key, "%u %d", endpoint.port, kind);
        const struct listen_config *first =
            kind == own ? names_add(seen, key, listen) : names_find(seen, key);
        if (!found && first && overlaps(&first->address, &endpoint))
            found = first;
    }
    return found;
}

static void check_one(struct loader *loader, struct names *seen,
                      const struct listen_config *listen) {
    const struct listen_config *found = NULL;
    for (unsigned i = 0; !found && i < endpoint_port_count(&listen->address); i++)
        found = add_port(seen, listen, (uint16_t)(listen->address.port + i));
    char text[ENDPOINT_TEXT_MAX], found_text[ENDPOINT_TEXT_MAX], place[ORIGIN_TEXT_MAX];
    if (found)
        loader_error(loader, &listen->origin, "address %s is used twice: it overlaps %s, from %s",
                     endpoint_format(&listen->address, text),
                     endpoint_format(&found->address, found_text),
                     origin_format(&found->origin, place));
}

void overlap_check(struct loader *loader, struct origin control_origin,
                   struct origin metrics_origin) {
    const struct config *config = loader->config;
    const struct listen_config metrics = {config->metrics, metrics_origin};
    struct listen_config control = {.origin = control_origin};
    if (config->control) {
        char text[ENDPOINT_TEXT_MAX];
        snprintf(text, sizeof text, "unix:%s", config->control);
        endpoint_parse(text, &control.address, NULL);
    }

    NAMES(seen, &loader->out_of_memory);
    check_one(loader, &seen, &control);
    check_one(loader, &seen, &metrics);
    for (size_t i = 0; i < config->listener_count; i++)
        for (size_t j = 0; j < config->listeners[i].listen_count; j++)
            check_one(loader, &seen, &config->listeners[i].listen[j]);
}
