#include "pool/source_address.h"

#include <endian.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "net/socket.h"

/* Only this much of a larger IPv6 range is used, so that all of `source` can be counted in 64 bits.
 */
#define HOST_BITS_MAX 48

/* The addresses that a range offers, as offsets from its network address. */
struct hosts {
    uint64_t first;
    uint64_t count;
};

static uint64_t low_half(const struct ip *ip) {
    uint64_t half;
    memcpy(&half, ip->bytes + sizeof half, sizeof half);
    return be64toh(half);
}

static struct ip with_low_half(struct ip ip, uint64_t value) {
    const uint64_t half = htobe64(value);
    memcpy(ip.bytes + sizeof half, &half, sizeof half);
    return ip;
}

/* Leaves out the network and broadcast addresses, and 127.0.0.1, which servers often trust. */
static struct hosts hosts_of(const struct cidr *range) {
    const uint64_t size = UINT64_C(1) << MIN(CIDR_ALL_BITS - range->bits, HOST_BITS_MAX);
    if (size <= 2)
        return (struct hosts){0, size};
    const struct ip localhost = ip_from_v4((const uint8_t[]){127, 0, 0, 1});
    const uint64_t first = cidr_contains(range, &localhost) ? 2 : 1;
    return (struct hosts){first, size - first - ip_is_v4(&range->network)};
}

static struct ip host_at(const struct cidr *range, uint64_t index) {
    return with_low_half(range->network, low_half(&range->network) + hosts_of(range).first + index);
}

static uint64_t count_in_family(const struct cidr *range, bool v4) {
    return ip_is_v4(&range->network) == v4 ? hosts_of(range).count : 0;
}

/* Counts through one family's ranges in file order. `index` is below their total. */
static struct ip address_at(const struct source_config *config, bool v4, uint64_t index) {
    const struct source_range *range = config->ranges;
    for (; index >= count_in_family(&range->cidr, v4); range++)
        index -= count_in_family(&range->cidr, v4);
    return host_at(&range->cidr, index);
}

/*
 * Hashing the whole address would make neighbours collide long before a small range is used up. So
 * only the client's network is hashed, and its hosts follow each other from there.
 */
static uint64_t index_of_client(const struct ip *client, uint64_t total) {
    uint64_t host_mask = UINT8_MAX;
    while (host_mask < total - 1)
        host_mask = host_mask << 1 | 1;
    const struct ip network = with_low_half(*client, low_half(client) & ~host_mask);
    return (XXH3_64bits(&network, sizeof network) % total + (low_half(client) & host_mask)) % total;
}

static struct source_choice choose_in_ranges(const struct source_config *config,
                                             const struct peer *client, bool v4) {
    uint64_t total = 0;
    bool has_range = false;
    for (size_t i = 0; i < config->count; i++) {
        const uint64_t count = count_in_family(&config->ranges[i].cidr, v4);
        total += count;
        has_range |= count > 1;
    }
    struct source_choice choice = {.count = (uint8_t)MIN(total, SOURCE_TRIES),
                                   .mode = has_range && !v4 ? SOURCE_ROUTED : SOURCE_ASSIGNED};
    if (total == 0)
        return choice;
    const uint64_t usual = client ? index_of_client(&client->ip, total) : 0;
    choice.ips[0] = address_at(config, v4, usual);

    /* The others vary with the client's port, so that one busy client can use the whole range. */
    const uint64_t skipped = client ? client->port : 0;
    for (uint64_t i = 1; i < choice.count; i++)
        choice.ips[i] = address_at(config, v4, (usual + 1 + (skipped + i) % (total - 1)) % total);
    return choice;
}

/* Whether a packet to `server` can have the client's address as its source. */
static bool can_be_source(const struct peer *client, const struct ip *server) {
    if (!client || !client->has_ip || ip_is_v4(&client->ip) != ip_is_v4(server))
        return false;
    if (ip_is_loopback(&client->ip))
        return ip_is_loopback(server);
    const struct address address = address_from_ip(&client->ip, 0);
    if (address.any.sa_family == AF_INET)
        return !IN_MULTICAST(ntohl(address.v4.sin_addr.s_addr));
    return !IN6_IS_ADDR_LINKLOCAL(&address.v6.sin6_addr) &&
           !IN6_IS_ADDR_MULTICAST(&address.v6.sin6_addr);
}

struct source_choice source_choose(const struct source_config *config, const struct peer *client,
                                   const struct address *server) {
    const struct peer target = address_peer(server);
    if (config->count == 0 || !target.has_ip)
        return (struct source_choice){0};
    if (!config->ranges[0].is_client)
        return choose_in_ranges(config, client, ip_is_v4(&target.ip));
    if (!can_be_source(client, &target.ip))
        return (struct source_choice){0};
    return (struct source_choice){.ips = {client->ip}, .count = 1, .mode = SOURCE_FOREIGN};
}

int source_connect(int fd, const struct address *to, const struct source_choice *choice) {
    if (choice->count == 0)
        return socket_connect(fd, to, &(struct peer){0});
    int result = socket_set_source_mode(fd, to->any.sa_family, choice->mode);
    if (result < 0)
        return result;
    for (size_t i = 0; i < choice->count; i++) {
        result = socket_connect(fd, to, &(struct peer){.ip = choice->ips[i], .has_ip = true});
        if (result != -EADDRNOTAVAIL && result != -EADDRINUSE)
            break;
    }
    return result;
}

const char *source_error_text(const struct source_choice *choice, int error) {
    if (choice->mode == SOURCE_FOREIGN && error == ETIMEDOUT)
        return "Connection timed out; with \"source: client\", the server's replies must be routed "
               "to this host and delivered locally, see culvert.yaml(5)";
    if (choice->count > 0 && ip_is_loopback(&choice->ips[0]) && error == EINVAL)
        return "a loopback \"source\" cannot reach another host";
    return socket_error_text(error);
}

static int verify_capability(const struct pool_config *pool, struct buffer *errors) {
    cleanup_close int fd = socket_open(&(struct address){.any.sa_family = AF_INET});
    if (fd < 0 || socket_set_source_mode(fd, AF_INET, SOURCE_FOREIGN) != -EPERM)
        return 0;
    config_error(errors, &pool->source.origin,
                 "pool %s: \"source: client\" needs the capability CAP_NET_RAW or CAP_NET_ADMIN, "
                 "and this process has neither; culvert.yaml(5) shows how to grant it",
                 pool->name);
    return -EPERM;
}

/* The ends and the middle stand for the whole range. */
static int verify_range(const struct pool_config *pool, const struct cidr *range,
                        struct buffer *errors) {
    const uint64_t count = hosts_of(range).count;
    const uint64_t samples[] = {0, count / 2, count - 1};
    for (size_t i = 0; i < ARRAY_SIZE(samples); i++) {
        const struct ip ip = host_at(range, samples[i]);
        if (!socket_ip_is_foreign(&ip, count > 1 ? SOURCE_ROUTED : SOURCE_ASSIGNED))
            continue;
        char text[ADDRESS_TEXT_MAX];
        if (count == 1) { /* it may be a floating address, which another host has for now */
            log_warning("pool %s: the source %s is not an address of this host", pool->name,
                        ip_format(&ip, text));
            return 0;
        }
        config_error(errors, &pool->source.origin,
                     "pool %s: the source range is not all local to this host; make it so with "
                     "\"ip route add local %s dev lo\"",
                     pool->name, cidr_format(range, text));
        return -EADDRNOTAVAIL;
    }
    return 0;
}

static int verify_servers_are_local(const struct pool_config *pool, bool v4,
                                    struct buffer *errors) {
    for (size_t i = 0; i < pool->server_count; i++) {
        const struct server_config *server = &pool->servers[i];
        const struct peer peer = address_peer(&server->address.address);
        if (!peer.has_ip || ip_is_v4(&peer.ip) != v4 || ip_is_loopback(&peer.ip) ||
            !socket_ip_is_foreign(&peer.ip, SOURCE_ROUTED))
            continue;
        char text[ADDRESS_TEXT_MAX];
        config_error(
            errors, &server->origin,
            "pool %s: server %s is on another host, which a loopback \"source\" cannot reach",
            pool->name, peer_format(&peer, text));
        return -ENETUNREACH;
    }
    return 0;
}

int source_verify(const struct pool_config *pool, struct buffer *errors) {
    int result = 0;
    for (size_t i = 0; i < pool->source.count && result == 0; i++) {
        const struct source_range *range = &pool->source.ranges[i];
        const struct ip *network = &range->cidr.network;
        result = range->is_client ? verify_capability(pool, errors)
                                  : verify_range(pool, &range->cidr, errors);
        if (result == 0 && ip_is_loopback(network))
            result = verify_servers_are_local(pool, ip_is_v4(network), errors);
    }
    return result;
}
