#include "listen/bind.h"

#include <stdio.h>

#include "config/names.h"
#include "net/socket.h"

static const char *title_of(const struct binding *binding, char text[static ENDPOINT_TEXT_MAX]) {
    if (!binding->listener)
        return binding->role == ROLE_CONTROL ? "control socket" : "metrics";
    snprintf(text, ENDPOINT_TEXT_MAX, "listener %s", binding->listener->config->name);
    return text;
}

/* Finds the socket that the binding can go on with, or leaves in `key` the one for a new socket. */
static struct listen_socket *find_socket(const struct binding *binding, bool may_replace,
                                         const struct listen_sockets *sockets,
                                         char key[static SOCKET_KEY_MAX]) {
    const struct address *address = &binding->at.address;
    char text[ADDRESS_TEXT_MAX], title[ENDPOINT_TEXT_MAX], other_key[SOCKET_KEY_MAX];
    listen_format(&binding->at, text);
    /* Port 0 is a different socket each time that it is written, so the key says where that was. */
    if (address_port(address) == 0 && !address_is_unix(address))
        snprintf(key, SOCKET_KEY_MAX, "%s %.100s #%zu", text, title_of(binding, title),
                 binding->position);
    else
        strcpy(key, text);
    struct listen_socket *first = listen_sockets_find(sockets, key);
    if (!address_is_unix(address))
        return first;

    struct listen_socket *other =
        listen_sockets_find(sockets, listen_socket_other_key(key, other_key));
    if (first && other) /* an upgrade has bound the replacement */
        return first->is_prebound ? first : other;
    if (!may_replace || access(address->local.sun_path, F_OK) == 0 || errno != ENOENT)
        return first ?: other;
    if (first)
        strcpy(key, other_key);
    return NULL;
}

static struct socket_file file_of(const struct binding *binding) {
    if (!binding->listener)
        return (struct socket_file){binding->role == ROLE_CONTROL ? GROUP_MODE : OPEN_MODE,
                                    DEFAULT_GROUP};
    const struct unix_config *config = &binding->listener->config->unix_socket;
    return (struct socket_file){config->mode
                                    ?: config->group ? GROUP_MODE
                                                     : OPEN_MODE,
                                config->group ? binding->group : DEFAULT_GROUP};
}

static int bind_one(struct binding *binding, bool may_replace, struct listen_sockets *sockets) {
    char key[SOCKET_KEY_MAX];
    struct listen_socket *socket = find_socket(binding, may_replace, sockets, key);
    if (socket && socket->has_binding)
        return -EADDRINUSE;
    if (socket) {
        socket->users++;
    } else {
        const struct listen_options options = {binding->freebind, file_of(binding)};
        const int result = listen_sockets_bind(sockets, key, &binding->at, options, &socket);
        if (result < 0)
            return result;
    }
    socket->has_binding = true;
    binding->socket = socket;
    binding->at = socket->at;
    return 0;
}

/* Returns 0 if the daemon can go on without the binding, else `error`. */
static int report_failure(struct binding *binding, struct listen_sockets *sockets, int error,
                          struct buffer *errors) {
    char address[ADDRESS_TEXT_MAX], title[ENDPOINT_TEXT_MAX];
    listen_format(&binding->at, address);
    const char *cause = listen_error_text(-error, &binding->at);
    listen_sockets_put(sockets, take_pointer(binding->socket));
    if (binding->is_optional)
        log_warning("serving without a control socket: cannot listen on %s: %s; name another with "
                    "--control",
                    address, cause);
    else
        config_error(errors, &binding->origin, "%s: cannot listen on %s: %s",
                     title_of(binding, title), address, cause);
    return binding->is_optional ? 0 : error;
}

static int add_with_socket(struct bindings *bindings, struct binding binding,
                           struct listen_socket *socket) {
    binding.socket = socket;
    binding.at = socket->at;
    socket->has_binding = true;
    return bindings_add(bindings, &binding);
}

/* Replaces each binding that has only a name by systemd's sockets of that name. */
static int expand_names(struct bindings *bindings, struct listen_sockets *sockets,
                        struct buffer *errors) {
    bool out_of_memory = false;
    NAMES(last_by_source, &out_of_memory);
    NAMES(first_by_source, &out_of_memory);
    hash_for_each (socket, sockets->by_key) {
        socket->has_binding = false;
        socket->next_with_source = NULL;
        if (!socket->is_inherited)
            continue;
        struct listen_socket *last = names_find(&last_by_source, socket->source);
        if (last)
            last->next_with_source = socket;
        names_set(&last_by_source, socket->source, socket);
        names_add(&first_by_source, socket->source, socket);
    }
    if (out_of_memory)
        return -ENOMEM;

    struct bindings written = *bindings;
    *bindings = (struct bindings){.has_sockets = written.has_sockets};
    int result = 0;
    for (const struct binding *binding = written.items; binding < written.items + written.count;
         binding++) {
        if (binding->at.address.any.sa_family != AF_UNSPEC) {
            result = bindings_add(bindings, binding) ?: result;
            continue;
        }
        char source[ENDPOINT_TEXT_MAX];
        struct listen_socket *socket =
            names_find(&first_by_source, endpoint_format(binding->endpoint, source));
        if (!socket) {
            config_error(errors, &binding->origin,
                         "systemd passed no listening socket named %s; see FileDescriptorName= in "
                         "systemd.socket(5)",
                         binding->endpoint->name);
            result = -ENOENT;
        }
        for (; socket; socket = socket->next_with_source)
            result =
                (socket->has_binding ? 0 : add_with_socket(bindings, *binding, socket)) ?: result;
    }
    bindings_clear(&written, sockets);
    return result;
}

/*
 * The kernel prefers a narrow socket to a wildcard, and closing one resets whoever is in its
 * backlog. So one that a wildcard takes over from stays open, and serves the same listener.
 */
static int keep_covered(struct bindings *bindings, const struct listen_sockets *sockets) {
    int result = bindings_index(bindings);
    hash_for_each (socket, sockets->by_key) {
        if (socket->has_binding || socket->is_inherited || address_is_unix(&socket->at.address))
            continue;
        const struct binding *wide = bindings_find(bindings, &socket->at.address);
        if (result < 0 || !wide || (socket->at.dual_stack && !wide->at.dual_stack))
            continue;
        struct binding hidden = *wide;
        hidden.is_hidden = true;
        hidden.continues_range = false;
        result = add_with_socket(bindings, hidden, socket);
    }
    return result;
}

size_t bind_count_new(const struct bindings *bindings, const struct listen_sockets *sockets) {
    char key[SOCKET_KEY_MAX];
    size_t count = 0;
    for (size_t i = 0; i < bindings->count; i++)
        count += !find_socket(&bindings->items[i], false, sockets, key);
    return count;
}

/* It carries on past a failure, so that one run reports them all. */
int bind_sockets(struct bindings *bindings, struct listen_sockets *sockets, struct buffer *errors) {
    int result = expand_names(bindings, sockets, errors);
    for (size_t i = 0; i < bindings->count && result != -ENOMEM; i++) {
        struct binding *binding = &bindings->items[i];
        const int error = binding->socket ? 0 : bind_one(binding, !bindings->has_sockets, sockets);
        if (error == 0)
            continue;
        result = report_failure(binding, sockets, error, errors) ?: result;
        /* The rest of a range would mostly fail alike. */
        i += binding_span(binding, bindings->items + bindings->count) - 1;
    }
    return result ?: keep_covered(bindings, sockets);
}

/* Clients' sockets inherit these. Zero linger would cut a reply to a scrape short. */
static int tune(const struct binding *binding) {
    if (address_is_unix(&binding->at.address))
        return 0;
    return binding->listener
               ? socket_tune_for_clients(binding->socket->fd, binding->listener->config->keepalive)
               : socket_set_abortive(binding->socket->fd, false);
}

int bind_listen(struct bindings *bindings, struct listen_sockets *sockets, struct buffer *errors) {
    for (struct binding *binding = bindings->items; binding < bindings->items + bindings->count;
         binding++) {
        if (!binding->socket || binding->socket->is_listening)
            continue;
        const int error = tune(binding) ?: listen_sockets_listen(sockets, binding->socket);
        if (error < 0 && report_failure(binding, sockets, error, errors) < 0)
            return error;
    }
    return 0;
}

/* One line for an address or a range, if any of its sockets is new. */
static void announce(const struct binding *binding, size_t span) {
    bool is_new = false;
    for (size_t i = 0; i < span; i++)
        is_new |= !binding[i].socket->is_announced;
    if (!is_new)
        return;
    char address[ADDRESS_TEXT_MAX], title[ENDPOINT_TEXT_MAX], hint[80] = "";
    binding_format(binding, span, address);
    if (binding->endpoint && binding->endpoint->bare_port)
        snprintf(hint, sizeof hint, " (loopback only; write %.12s for every address)",
                 strrchr(address, ':'));
    /* A container's published ports do not reach its loopback. */
    const enum log_level level = *hint && getenv("container") ? LEVEL_WARNING : LEVEL_INFO;
    log_write(level, "%s: listening on %s%s", title_of(binding, title), address, hint);
}

/* A socket that stays through a reload takes the new mode and group. */
static void update_file(const struct binding *binding) {
    struct listen_socket *socket = binding->socket;
    if (socket->is_inherited || !address_is_unix(&socket->at.address))
        return;
    const char *path = socket->at.address.local.sun_path;
    const int result = socket_file_change(path, socket->options.file, file_of(binding));
    if (result == 0)
        socket->options.file = file_of(binding);
    else
        log_error("cannot set the mode and group of %s: %s", path, strerror(-result));
}

void bind_activate(const struct bindings *bindings, struct listen_sockets *sockets) {
    hash_for_each (socket, sockets->by_key) {
        socket->role = ROLE_NONE;
        socket->listener = NULL;
    }
    for (const struct binding *binding = bindings->items;
         binding < bindings->items + bindings->count; binding++) {
        struct listen_socket *socket = binding->socket;
        if (!socket)
            continue;
        tune(binding);
        update_file(binding);
        if (!binding->is_hidden && !binding->continues_range)
            announce(binding, binding_span(binding, bindings->items + bindings->count));
        socket->continues_range = binding->continues_range;
        socket->is_announced = !binding->is_hidden;
        socket->role = binding->role;
        socket->listener = binding->listener;
        if (!socket->is_inherited)
            binding_host_name(binding, socket->source);
    }
}
