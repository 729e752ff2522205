#include "net/resolve.h"

#include <errno.h>
#include <ifaddrs.h>
#include <netdb.h>
#include <string.h>

#include "base/memory.h"

static struct peer peer_of(const struct sockaddr *socket_address) {
    struct address address = {.any.sa_family = AF_UNSPEC};
    if (socket_address && socket_address->sa_family == AF_INET)
        memcpy(&address, socket_address, sizeof address.v4);
    else if (socket_address && socket_address->sa_family == AF_INET6)
        memcpy(&address, socket_address, sizeof address.v6);
    return address_peer(&address);
}

static int compare_addresses(const void *a, const void *b) {
    return memcmp(a, b, sizeof(struct address));
}

/* Resolvers rotate their answers; sorted, the same set always looks the same. */
static void sort_unique(struct address_list *list) {
    qsort(list->items, list->count, sizeof list->items[0], compare_addresses);
    size_t kept = 0;
    for (size_t i = 0; i < list->count; i++)
        if (kept == 0 || !address_equal(&list->items[kept - 1], &list->items[i]))
            list->items[kept++] = list->items[i];
    list->count = kept;
}

int resolve_host(const struct endpoint *host, struct address_list *answer, struct buffer *errors) {
    *answer = (struct address_list){0};
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
    struct addrinfo *found;
    const int error = getaddrinfo(host->name, NULL, &hints, &found);
    const bool is_unknown = error == EAI_NONAME || error == EAI_NODATA;
    if (error != 0)
        return buffer_fail(errors, is_unknown ? -ENOENT : -EHOSTUNREACH, "%s", gai_strerror(error));
    size_t count = 0;
    for (const struct addrinfo *entry = found; entry; entry = entry->ai_next)
        count++;
    answer->items = alloc_array(count, sizeof answer->items[0]);
    for (const struct addrinfo *entry = found; entry && answer->items; entry = entry->ai_next) {
        const struct peer peer = peer_of(entry->ai_addr);
        answer->items[answer->count++] = address_from_ip(&peer.ip, host->port);
    }
    freeaddrinfo(found);
    if (!answer->items)
        return buffer_fail(errors, -ENOMEM, "%s", gai_strerror(EAI_MEMORY));
    sort_unique(answer);
    return 0;
}

int resolve_local(struct address_list *answer) {
    *answer = (struct address_list){0};
    struct ifaddrs *interfaces;
    if (getifaddrs(&interfaces) < 0)
        return -errno;
    size_t count = 0;
    for (const struct ifaddrs *entry = interfaces; entry; entry = entry->ifa_next)
        count++;
    answer->items = alloc_array(count, sizeof answer->items[0]);
    for (const struct ifaddrs *entry = interfaces; entry && answer->items;
         entry = entry->ifa_next) {
        const struct peer peer = peer_of(entry->ifa_addr);
        if (peer.has_ip)
            answer->items[answer->count++] = address_from_ip(&peer.ip, 0);
    }
    freeifaddrs(interfaces);
    return answer->items ? 0 : -ENOMEM;
}
