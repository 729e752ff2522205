#include "listen/binding.h"

#include <stdio.h>

#include "base/memory.h"
#include "net/resolve.h"
#include "net/socket.h"

const char *binding_host_name(const struct binding *binding, char text[static ENDPOINT_TEXT_MAX]) {
    text[0] = '\0';
    if (!binding->is_hidden && binding->endpoint && binding->endpoint->kind == ENDPOINT_HOST)
        endpoint_format(binding->endpoint, text);
    return text;
}

size_t binding_span(const struct binding *first, const struct binding *end) {
    size_t span = 1;
    while (first + span < end && first[span].continues_range)
        span++;
    return span;
}

const char *binding_format(const struct binding *first, size_t span,
                           char text[static ADDRESS_TEXT_MAX]) {
    const size_t length = strlen(listen_format(&first->at, text));
    if (span > 1)
        snprintf(text + length, ADDRESS_TEXT_MAX - length, "-%u",
                 address_port(&first[span - 1].at.address));
    return text;
}

int bindings_add(struct bindings *bindings, const struct binding *binding) {
    if (bindings->count == bindings->capacity) {
        const size_t capacity = 2 * bindings->capacity + 4;
        struct binding *items = reallocarray(bindings->items, capacity, sizeof *items);
        if (!items)
            return -ENOMEM;
        bindings->items = items;
        bindings->capacity = capacity;
    }
    bindings->items[bindings->count++] = *binding;
    if (binding->socket)
        binding->socket->users++;
    return 0;
}

int bindings_add_ports(struct bindings *bindings, struct binding binding) {
    int result = bindings_add(bindings, &binding);
    binding.continues_range = true;
    for (unsigned port = binding.endpoint->port + 1U;
         port <= binding.endpoint->last_port && result == 0; port++) {
        binding.at.address = address_with_port(&binding.at.address, (uint16_t)port);
        result = bindings_add(bindings, &binding);
    }
    return result;
}

/* A kernel booted without IPv6 has only the IPv4 wildcard. */
static struct listen_address every_address(uint16_t port) {
    const struct address v6 = address_from_ip(&(struct ip){0}, port);
    cleanup_close int fd = socket_open(&v6);
    if (fd != -EAFNOSUPPORT)
        return (struct listen_address){v6, true};
    const struct ip v4 = ip_from_v4((const uint8_t[4]){0});
    return (struct listen_address){address_from_ip(&v4, port), false};
}

int bindings_add_endpoint(struct bindings *bindings, struct binding binding,
                          struct buffer *errors) {
    const struct endpoint *endpoint = binding.endpoint;
    if (endpoint->kind != ENDPOINT_HOST) {
        binding.at = endpoint->kind == ENDPOINT_ANY
                         ? every_address(endpoint->port)
                         : (struct listen_address){endpoint->address, false};
        return bindings_add_ports(bindings, binding);
    }
    struct address_list answer;
    char reason[128];
    int result = resolve_host(endpoint, &answer, &BUFFER_OVER(reason));
    if (result < 0)
        config_error(errors, &binding.origin, "cannot resolve %s to listen on it: %s",
                     endpoint->name, reason);
    for (size_t i = 0; i < answer.count && result == 0; i++) {
        binding.at.address = answer.items[i];
        result = bindings_add_ports(bindings, binding);
    }
    free(answer.items);
    return result;
}

static int find_group(struct binding *binding, bool will_bind, struct buffer *errors) {
    const struct listener_config *config = binding->listener->config;
    const char *name = config->unix_socket.group;
    if (!name || !address_is_unix(&binding->at.address))
        return 0;
    char text[256];
    struct buffer reason = BUFFER_OVER(text);
    int result = socket_file_find_group(name, &binding->group, &reason);
    if (result == 0 && will_bind && !socket_file_may_have_group(binding->group))
        result = invalid(&reason,
                         "the daemon is not a member of it, or may not call fchownat; under "
                         "systemd, add SupplementaryGroups=%.64s and SystemCallFilter=fchownat",
                         name);
    /* A name that is no group's is not quoted, since a variable may have put a secret there. */
    if (result < 0)
        config_error(errors, &binding->origin, "listener %s: unix.group: %s", config->name,
                     buffer_text(&reason));
    return result;
}

/* The metrics have no `freebind` of their own, and may share a listener's floating address. */
static bool is_floating(const struct bindings *bindings, const struct address *address) {
    for (size_t i = 0; i < bindings->count; i++)
        if (bindings->items[i].freebind &&
            address_same_host(&bindings->items[i].at.address, address))
            return true;
    return false;
}

int bindings_set_options(struct bindings *bindings, bool will_bind, struct buffer *errors) {
    int result = 0;
    for (struct binding *binding = bindings->items; binding < bindings->items + bindings->count;
         binding++) {
        binding->freebind = binding->listener ? binding->listener->config->freebind
                                              : is_floating(bindings, &binding->at.address);
        if (binding->listener)
            result = find_group(binding, will_bind, errors) ?: result;
    }
    return result;
}

static int compare_ports(const void *a, const void *b) {
    return ((const struct port_entry *)a)->port - ((const struct port_entry *)b)->port;
}

int bindings_index(struct bindings *bindings) {
    free(bindings->by_port);
    bindings->by_port = alloc_array(bindings->count, sizeof bindings->by_port[0]);
    bindings->indexed = bindings->by_port ? bindings->count : 0;
    if (!bindings->by_port)
        return -ENOMEM;
    for (size_t i = 0; i < bindings->count; i++)
        bindings->by_port[i] = (struct port_entry){address_port(&bindings->items[i].at.address), i};
    qsort(bindings->by_port, bindings->count, sizeof bindings->by_port[0], compare_ports);
    return 0;
}

const struct binding *bindings_find(const struct bindings *bindings,
                                    const struct address *address) {
    const uint16_t port = address_port(address);
    size_t first = 0;
    for (size_t end = bindings->indexed; first < end;) {
        const size_t middle = (first + end) / 2;
        if (bindings->by_port[middle].port < port)
            first = middle + 1;
        else
            end = middle;
    }
    for (size_t i = first; i < bindings->indexed && bindings->by_port[i].port == port; i++) {
        const struct binding *binding = &bindings->items[bindings->by_port[i].position];
        if (binding->listener && listen_covers(&binding->at, address))
            return binding;
    }
    return NULL;
}

void bindings_close_listeners(struct bindings *bindings, struct listen_sockets *sockets) {
    for (size_t i = 0; i < bindings->count; i++)
        if (bindings->items[i].role == ROLE_LISTENER)
            listen_sockets_put(sockets, take_pointer(bindings->items[i].socket));
}

void bindings_clear(struct bindings *bindings, struct listen_sockets *sockets) {
    for (size_t i = 0; i < bindings->count; i++)
        listen_sockets_put(sockets, bindings->items[i].socket);
    free(bindings->items);
    free(bindings->by_port);
    *bindings = (struct bindings){0};
}

void bindings_save(const struct bindings *bindings, const struct listen_sockets *sockets,
                   struct state_writer *writer) {
    for (size_t i = 0; i < bindings->count; i++)
        if (bindings->items[i].socket)
            listen_socket_save(bindings->items[i].socket, writer);
    hash_for_each (socket, sockets->by_key)
        if (socket->role == ROLE_NONE)
            listen_socket_save(socket, writer);
}

int bindings_restore(struct bindings *bindings, struct listen_sockets *sockets,
                     const struct state_reader *reader) {
    state_for_each_record (record, reader, STATE_SOCKET) {
        struct listen_socket *socket;
        int result = listen_socket_restore(sockets, record, reader, &socket);
        if (result == 0 && socket->role != ROLE_NONE)
            result =
                bindings_add(bindings, &(struct binding){.role = socket->role,
                                                         .listener = socket->listener,
                                                         .at = socket->at,
                                                         .is_hidden = !socket->is_announced,
                                                         .continues_range = socket->continues_range,
                                                         .socket = socket});
        if (result < 0)
            return result;
    }
    return bindings_index(bindings);
}
