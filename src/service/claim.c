#include "service/claim.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>

#include "net/socket.h"

#define CONTROL_MODE 0660

/* Like a loopback port, a listener's socket is open to local users; its folder can narrow that. */
#define LISTENER_MODE 0666

static const char *title_of(const struct entrance *entrance, char text[static ENDPOINT_TEXT_MAX]) {
    if (!entrance->listener)
        return entrance->role == ENTRANCE_CONTROL ? "control socket" : "metrics";
    snprintf(text, ENDPOINT_TEXT_MAX, "listener %s", entrance->listener->config->name);
    return text;
}

/* Port 0 is a different socket each time that it is written, so the key says where that was. */
static void make_key(const struct entrance *entrance, char key[static BINDING_KEY_MAX]) {
    char address[ADDRESS_TEXT_MAX];
    char title[ENDPOINT_TEXT_MAX];
    listen_format(&entrance->at, address);
    if (address_port(&entrance->at.address) != 0 || address_is_unix(&entrance->at.address)) {
        snprintf(key, BINDING_KEY_MAX, "%s", address);
        return;
    }
    const struct listener *listener = entrance->listener;
    size_t position = 0;
    while (listener && &listener->config->listen[position].address != entrance->endpoint)
        position++;
    snprintf(key, BINDING_KEY_MAX, "%s %.100s #%zu", address, title_of(entrance, title), position);
}

static void claim(struct entrance *entrance, struct binding *binding) {
    binding->users++;
    binding->is_claimed = true;
    entrance->binding = binding;
    entrance->at = binding->at;
}

/*
 * A Unix socket whose file was deleted reaches nobody, so it is replaced. The two exist side by
 * side for a moment, which is why a path has a second key. Leaves the one to use in `key`.
 */
static struct binding *find_usable(const struct bindings *bindings,
                                   char key[static BINDING_KEY_MAX]) {
    char second[BINDING_KEY_MAX];
    snprintf(second, sizeof second, "%.200s #2", key);
    struct binding *first = bindings_find(bindings, key);
    struct binding *binding = first ? first : bindings_find(bindings, second);
    if (!binding || !address_is_unix(&binding->at.address) ||
        access(binding->at.address.local.sun_path, F_OK) == 0 || errno != ENOENT)
        return binding;
    if (first)
        memcpy(key, second, sizeof second);
    return NULL;
}

/* Returns 0 or -errno. */
static int bind_one(struct entrance *entrance, struct bindings *bindings) {
    char key[BINDING_KEY_MAX];
    make_key(entrance, key);
    struct binding *binding = find_usable(bindings, key);
    if (binding) {
        if (binding->is_claimed)
            return -EADDRINUSE;
        claim(entrance, binding);
        return 0;
    }
    binding = bindings_bind(bindings, key, &entrance->at);
    if (!binding)
        return -errno;
    claim(entrance, binding);
    bindings_put(bindings, binding);
    if (entrance->endpoint && entrance->endpoint->kind == ENDPOINT_HOST)
        endpoint_format(entrance->endpoint, binding->source);
    const mode_t mode = entrance->role == ENTRANCE_CONTROL ? CONTROL_MODE : LISTENER_MODE;
    if (address_is_unix(&binding->at.address) &&
        chmod(binding->at.address.local.sun_path, mode) < 0)
        return -errno;
    return 0;
}

/* Sockets inherit these. Zero linger would cut a reply to a scrape short. */
static int tune(const struct entrance *entrance) {
    const int fd = entrance->binding->fd;
    if (address_is_unix(&entrance->at.address))
        return 0;
    return entrance->listener ? socket_tune(fd, entrance->listener->config->keepalive)
                              : socket_set_abortive(fd, false);
}

static int listen_one(struct entrance *entrance, struct bindings *bindings) {
    if (entrance->binding->is_listening)
        return 0;
    const int result = tune(entrance);
    return result < 0 ? result : bindings_listen(bindings, entrance->binding);
}

/* Returns whether the daemon can go on without the entrance. */
static bool report_failure(struct entrance *entrance, struct bindings *bindings, int error,
                           struct buffer *errors) {
    char address[ADDRESS_TEXT_MAX];
    char title[ENDPOINT_TEXT_MAX];
    listen_format(&entrance->at, address);
    const char *cause = listen_error_text(error, &entrance->at);
    bindings_put(bindings, take_pointer(entrance->binding));
    if (entrance->is_optional)
        log_warning("serving without a control socket: cannot listen on %s: %s; name another with "
                    "--control",
                    address, cause);
    else
        config_error(errors, &entrance->origin, "%s: cannot listen on %s: %s",
                     title_of(entrance, title), address, cause);
    return entrance->is_optional;
}

static bool has_address(const struct entrance *entrance) {
    return entrance->at.address.any.sa_family != AF_UNSPEC;
}

/* Adds the sockets that are there already for a name: systemd's, or an earlier look-up's. */
static bool add_by_source(struct entrances *entrances, struct entrance entrance,
                          const struct bindings *bindings, struct buffer *errors) {
    char source[ENDPOINT_TEXT_MAX];
    endpoint_format(entrance.endpoint, source);
    const size_t before = entrances->count;
    hash_for_each (binding, bindings->by_key) {
        if (binding->is_claimed || strcmp(binding->source, source) != 0)
            continue;
        if (!entrances_add(entrances, entrance, binding->at, errors))
            return false;
        claim(&entrances->items[entrances->count - 1], binding);
    }
    if (entrances->count == before)
        config_error(errors, &entrance.origin,
                     "systemd passed no listening socket named %s; see FileDescriptorName= in "
                     "systemd.socket(5)",
                     entrance.endpoint->name);
    return entrances->count > before;
}

static bool expand_sources(struct entrances *entrances, struct bindings *bindings,
                           struct buffer *errors) {
    struct entrances written = *entrances;
    *entrances = (struct entrances){0};
    bool ok = true;
    for (size_t i = 0; i < written.count; i++) {
        const struct entrance *entrance = &written.items[i];
        ok &= has_address(entrance) ? entrances_add(entrances, *entrance, entrance->at, errors)
                                    : add_by_source(entrances, *entrance, bindings, errors);
    }
    entrances_clear(&written, bindings);
    return ok;
}

/*
 * The kernel prefers a narrow socket to a wildcard, and closing one resets whoever is in its
 * backlog. So one that a wildcard takes over from stays open, and serves the same listener.
 */
static bool keep_covered(struct entrances *entrances, const struct bindings *bindings,
                         struct buffer *errors) {
    if (!entrances_index(entrances, errors))
        return false;
    hash_for_each (binding, bindings->by_key) {
        if (binding->is_claimed || binding->is_inherited || address_is_unix(&binding->at.address))
            continue;
        const struct entrance *wide = entrances_find(entrances, &binding->at.address);
        if (!wide || (binding->at.dual_stack && !wide->at.dual_stack))
            continue;
        if (!entrances_add(entrances, *wide, binding->at, errors))
            return false;
        entrances->items[entrances->count - 1].is_hidden = true;
        claim(&entrances->items[entrances->count - 1], binding);
    }
    return true;
}

bool claim_sockets(struct entrances *entrances, struct bindings *bindings, struct buffer *errors) {
    hash_for_each (binding, bindings->by_key)
        binding->is_claimed = false;
    bool ok = expand_sources(entrances, bindings, errors);
    for (size_t i = 0; i < entrances->count; i++) {
        struct entrance *entrance = &entrances->items[i];
        const int result = entrance->binding ? 0 : bind_one(entrance, bindings);
        ok &= result == 0 || report_failure(entrance, bindings, -result, errors);
    }
    return ok && keep_covered(entrances, bindings, errors);
}

bool claim_listen(struct entrances *entrances, struct bindings *bindings, struct buffer *errors) {
    bool ok = true;
    for (size_t i = 0; i < entrances->count && ok; i++) {
        struct entrance *entrance = &entrances->items[i];
        const int result = entrance->binding ? listen_one(entrance, bindings) : 0;
        ok = result == 0 || report_failure(entrance, bindings, -result, errors);
    }
    return ok;
}

static void announce(const struct entrance *entrance) {
    char address[ADDRESS_TEXT_MAX];
    char title[ENDPOINT_TEXT_MAX];
    char hint[80] = "";
    if (entrance->endpoint && entrance->endpoint->bare_port)
        snprintf(hint, sizeof hint, " (loopback only; write :%u for every address)",
                 address_port(&entrance->at.address));
    log_info("%s: listening on %s%s", title_of(entrance, title),
             listen_format(&entrance->at, address), hint);
}

void claim_activate(const struct entrances *entrances) {
    for (size_t i = 0; i < entrances->count; i++) {
        const struct entrance *entrance = &entrances->items[i];
        struct binding *binding = entrance->binding;
        if (!binding)
            continue;
        tune(entrance);
        if (!binding->is_announced && !entrance->is_hidden)
            announce(entrance);
        binding->is_announced = !entrance->is_hidden;
        snprintf(binding->owner, sizeof binding->owner, "%s",
                 entrance->listener ? entrance->listener->config->name : "");
    }
}
