#include "service/entrance.h"

#include <errno.h>

#include "base/memory.h"
#include "net/resolve.h"
#include "net/socket.h"

bool entrances_add(struct entrances *entrances, struct entrance entrance, struct listen_address at,
                   struct buffer *errors) {
    if (entrances->count == entrances->capacity) {
        const size_t capacity = 2 * entrances->capacity + 4;
        struct entrance *items = reallocarray(entrances->items, capacity, sizeof *items);
        if (!items) {
            buffer_puts(errors, "out of memory\n");
            return false;
        }
        entrances->items = items;
        entrances->capacity = capacity;
    }
    entrance.at = at;
    entrances->items[entrances->count++] = entrance;
    return true;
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

static bool add_host(struct entrances *entrances, const struct entrance *entrance,
                     struct buffer *errors) {
    struct address_list answer;
    const char *error = resolve_host(entrance->endpoint, &answer);
    if (error)
        config_error(errors, &entrance->origin, "cannot resolve %s to listen on it: %s",
                     entrance->endpoint->name, error);
    bool ok = !error;
    for (size_t i = 0; ok && i < answer.count; i++)
        ok = entrances_add(entrances, *entrance, (struct listen_address){answer.items[i], false},
                           errors);
    free(answer.items);
    return ok;
}

bool entrances_add_endpoint(struct entrances *entrances, const struct entrance *entrance,
                            struct buffer *errors) {
    const struct endpoint *endpoint = entrance->endpoint;
    if (endpoint->kind == ENDPOINT_HOST)
        return add_host(entrances, entrance, errors);
    if (endpoint->kind == ENDPOINT_ANY)
        return entrances_add(entrances, *entrance, every_address(endpoint->port), errors);
    return entrances_add(entrances, *entrance, (struct listen_address){endpoint->address, false},
                         errors);
}

static int compare_ports(const void *a, const void *b) {
    return ((const struct port_entry *)a)->port - ((const struct port_entry *)b)->port;
}

bool entrances_index(struct entrances *entrances, struct buffer *errors) {
    free(entrances->by_port);
    entrances->by_port = alloc_array(entrances->count, sizeof entrances->by_port[0]);
    entrances->indexed = entrances->by_port ? entrances->count : 0;
    if (!entrances->by_port) {
        buffer_puts(errors, "out of memory\n");
        return false;
    }
    for (size_t i = 0; i < entrances->count; i++)
        entrances->by_port[i] =
            (struct port_entry){address_port(&entrances->items[i].at.address), i};
    qsort(entrances->by_port, entrances->count, sizeof entrances->by_port[0], compare_ports);
    return true;
}

static size_t first_with_port(const struct entrances *entrances, uint16_t port) {
    size_t low = 0;
    for (size_t high = entrances->indexed; low < high;) {
        const size_t middle = (low + high) / 2;
        if (entrances->by_port[middle].port < port)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

const struct entrance *entrances_find(const struct entrances *entrances,
                                      const struct address *address) {
    const uint16_t port = address_port(address);
    for (size_t i = first_with_port(entrances, port);
         i < entrances->indexed && entrances->by_port[i].port == port; i++) {
        const struct entrance *entrance = &entrances->items[entrances->by_port[i].position];
        if (entrance->listener && listen_covers(&entrance->at, address))
            return entrance;
    }
    return NULL;
}

void entrances_close(struct entrances *entrances, struct bindings *bindings,
                     enum entrance_role role) {
    for (size_t i = 0; i < entrances->count; i++)
        if (entrances->items[i].role == role)
            bindings_put(bindings, take_pointer(entrances->items[i].binding));
}

void entrances_clear(struct entrances *entrances, struct bindings *bindings) {
    for (size_t i = 0; i < entrances->count; i++)
        bindings_put(bindings, entrances->items[i].binding);
    free(entrances->items);
    free(entrances->by_port);
    *entrances = (struct entrances){0};
}
