#include "listen/known_hosts.h"

#include <stdio.h>

struct known_host {
    char name[ENDPOINT_TEXT_MAX]; /* with its port */
    struct ip *ips;
    size_t count;
    UT_hash_handle hh;
};

/* As in a pool's record of a host name, but with one address in each record. */
enum {
    TAG_NAME = 2,
    TAG_ADDRESS = 3
};

static struct known_host *find_or_add(struct known_host **hosts, const char *name) {
    struct known_host *found;
    HASH_FIND_STR(*hosts, name, found);
    if (found)
        return found;
    cleanup_free struct known_host *host = calloc(1, sizeof *host);
    if (!host)
        return NULL;
    snprintf(host->name, sizeof host->name, "%s", name);
    HASH_ADD_STR(*hosts, name, host);
    return hash_added(host) ? take_pointer(host) : NULL;
}

/* With port 0 or a range, several sockets have one name and one IP. */
static int add_address(struct known_host **hosts, const char *name, const struct address *address) {
    const struct ip ip = address_peer(address).ip;
    struct known_host *host = find_or_add(hosts, name);
    if (!host)
        return -ENOMEM;
    for (size_t i = 0; i < host->count; i++)
        if (ip_equal(&host->ips[i], &ip))
            return 0;
    struct ip *ips = reallocarray(host->ips, host->count + 1, sizeof *ips);
    if (!ips)
        return -ENOMEM;
    host->ips = ips;
    host->ips[host->count++] = ip;
    return 0;
}

int known_hosts_add_sockets(struct known_host **hosts, const struct listen_sockets *sockets) {
    hash_for_each (socket, sockets->by_key)
        if (socket->source[0] && !socket->is_inherited &&
            add_address(hosts, socket->source, &socket->at.address) < 0)
            return -ENOMEM;
    return 0;
}

int known_hosts_add_bindings(const struct known_host *hosts, struct bindings *bindings,
                             struct binding binding, struct buffer *errors) {
    char name[ENDPOINT_TEXT_MAX];
    const struct known_host *host = NULL;
    if (binding_host_name(&binding, name)[0])
        HASH_FIND_STR(hosts, name, host);
    if (!host)
        return bindings_add_endpoint(bindings, binding, errors);
    int result = 0;
    for (size_t i = 0; i < host->count && result == 0; i++) {
        binding.at.address = address_from_ip(&host->ips[i], binding.endpoint->port);
        result = bindings_add_ports(bindings, binding);
    }
    return result;
}

void known_hosts_save(const struct bindings *bindings, struct state_writer *writer) {
    for (size_t i = 0; i < bindings->count; i++) {
        char name[ENDPOINT_TEXT_MAX], address[ADDRESS_TEXT_MAX];
        if (!binding_host_name(&bindings->items[i], name)[0] || bindings->items[i].continues_range)
            continue;
        const size_t record = state_begin(writer, STATE_HOST_NAME);
        state_put_text(writer, TAG_NAME, name);
        state_put_text(writer, TAG_ADDRESS, listen_format(&bindings->items[i].at, address));
        state_end(writer, record);
    }
}

int known_hosts_restore(struct known_host **hosts, const struct state_reader *verdict) {
    state_for_each_record (record, verdict, STATE_HOST_NAME) {
        const char *name = state_text(state_find(record, TAG_NAME));
        const char *address = state_text(state_find(record, TAG_ADDRESS));
        struct endpoint endpoint;
        if (!name || !address || endpoint_parse(address, &endpoint, NULL) < 0)
            return -EBADMSG;
        if (add_address(hosts, name, &endpoint.address) < 0)
            return -ENOMEM;
    }
    return 0;
}

void known_hosts_clear(struct known_host **hosts) {
    struct known_host *host = *hosts;
    HASH_CLEAR(hh, *hosts);
    for (struct known_host *next; host; host = next) {
        next = host->hh.next;
        free(host->ips);
        free(host);
    }
}
