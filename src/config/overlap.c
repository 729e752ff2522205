#include "config/overlap.h"

#include <stdio.h>

/*
 * A wildcard overlaps everything of its family on its port. So each port and family has two marks:
 * its first user of any kind, and its wildcard. Host names are a family of their own.
 */
static const struct listen_config *
claim_port(struct names *claims, const struct listen_config *user, int family, bool is_wildcard) {
    char any[32], wildcard[32];
    snprintf(any, sizeof any, "any %d %u", family, user->address.port);
    snprintf(wildcard, sizeof wildcard, "wildcard %d %u", family, user->address.port);
    const struct listen_config *first = names_add(claims, any, user);
    if (!is_wildcard)
        return names_find(claims, wildcard);
    names_add(claims, wildcard, user);
    return first;
}

/* Returns an earlier address that this one overlaps, or NULL. */
static const struct listen_config *claim(struct names *claims, const struct listen_config *user) {
    struct endpoint endpoint = user->address;
    const bool has_port = endpoint.kind != ENDPOINT_SYSTEMD && !address_is_unix(&endpoint.address);
    if (endpoint.kind == ENDPOINT_UNSET || (has_port && endpoint.port == 0))
        return NULL;

    char text[ENDPOINT_TEXT_MAX];
    endpoint.bare_port = false;
    const struct listen_config *same = names_add(claims, endpoint_format(&endpoint, text), user);
    if (same || !has_port)
        return same;
    if (endpoint.kind == ENDPOINT_ANY)
        return claim_port(claims, user, AF_INET, true) ?: claim_port(claims, user, AF_INET6, true)
                                                       ?: claim_port(claims, user, AF_UNSPEC, true);
    const struct peer peer = address_peer(&endpoint.address);
    return claim_port(claims, user, endpoint.address.any.sa_family,
                      peer.has_ip && ip_is_wildcard(&peer.ip));
}

static void check_one(struct loader *loader, struct names *claims,
                      const struct listen_config *user) {
    const struct listen_config *first = claim(claims, user);
    char text[ENDPOINT_TEXT_MAX], first_text[ENDPOINT_TEXT_MAX], place[ORIGIN_TEXT_MAX];
    if (first)
        loader_error(loader, &user->origin, "address %s is used twice: it overlaps %s, from %s",
                     endpoint_format(&user->address, text),
                     endpoint_format(&first->address, first_text),
                     origin_format(&first->origin, place));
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

    NAMES(claims, &loader->out_of_memory);
    check_one(loader, &claims, &control);
    check_one(loader, &claims, &metrics);
    for (size_t i = 0; i < config->listener_count; i++)
        for (size_t j = 0; j < config->listeners[i].listen_count; j++)
            check_one(loader, &claims, &config->listeners[i].listen[j]);
}
