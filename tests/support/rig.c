#include "support/rig.h"

#include <criterion/criterion.h>

#include "support/scratch.h"

/* Hosts 1 and 2 are on the proxy's link, and 129 and 130 on the one beyond the router. */
enum host {
    HOST_PROXY = 1,
    HOST_NEIGHBOUR = 2,
    HOST_ROUTER = 129,
    HOST_BEYOND = 130,
};

struct prefixes {
    const char *ipv4, *ipv6;
};

static const struct rig *last_rig;

static const char *ip_of(struct prefixes prefixes, enum host host, bool ipv6) {
    return ipv6 ? format("%s%x", prefixes.ipv6, host) : format("%s%u", prefixes.ipv4, host);
}

const char *rig_run(const struct rig *rig, struct netns where, const char *command, ...) {
    netns_enter(where);
    const char *output = run_ok("%s", format_arguments(command));
    netns_enter(rig->clients.end);
    return output;
}

/* Detecting duplicate addresses would take a second. A host that limits its answers to stray
 * segments may leave out the one that gets a reset repeated with the right number. Receive buffers
 * grow no further than on Debian 12, whatever the kernel. */
static struct netns host_create(void) {
    const struct netns host = netns_create();
    if (access("/proc/sys/net/ipv6", F_OK) != 0)
        cr_skip_test("needs a kernel with IPv6");
    run_ok("cd /proc/sys/net && echo 0 > ipv6/conf/default/accept_dad && "
           "echo 0 > ipv4/tcp_invalid_ratelimit && echo 4096 131072 6291456 > ipv4/tcp_rmem");
    return host;
}

static void add_veth(const struct rig *rig, const char *device, struct netns near,
                     struct netns far) {
    rig_run(rig, near, "ip link add name %s type veth peer name %s netns /proc/%d/fd/%d", device,
            device, getpid(), far.fd);
    if (rig->options.links != LINKS_NO_OFFLOADS)
        return;
    rig_run(rig, near, "ethtool -K %s rx off tx off tso off gso off", device);
    rig_run(rig, far, "ethtool -K %s rx off tx off tso off gso off", device);
}

static void bring_up(const struct rig *rig, struct netns where, const char *device,
                     struct prefixes prefixes, enum host host) {
    rig_run(rig, where,
            "printf 'address add %s/25 dev %s\naddress add %s/121 dev %s nodad\nlink set %s up' | "
            "ip -batch -",
            ip_of(prefixes, host, false), device, ip_of(prefixes, host, true), device, device);
}

/* Asking about a device makes the kernel act on its carrier now, and not within a second. */
static void add_routes(const struct rig *rig, struct netns where, const char *device,
                       struct prefixes prefixes, enum host gateway) {
    rig_run(rig, where,
            "printf 'link show %s\nroute add %s0/24 via %s\nroute add %s/64 via %s' | ip -batch -",
            device, prefixes.ipv4, ip_of(prefixes, gateway, false), prefixes.ipv6,
            ip_of(prefixes, gateway, true));
}

static void build_side(const struct rig *rig, struct rig_side *side, struct prefixes prefixes) {
    const bool routed = rig->options.routed;
    side->ip = ip_of(prefixes, routed ? HOST_BEYOND : HOST_NEIGHBOUR, rig->options.ipv6);
    side->proxy_ip = ip_of(prefixes, HOST_PROXY, rig->options.ipv6);
    if (routed)
        side->router = host_create();

    const struct netns neighbour = routed ? side->router : side->end;
    if (rig->options.links == LINKS_LOSSY)
        side->wire = wire_start(side->device, rig->proxy, neighbour, side == &rig->clients);
    else
        add_veth(rig, side->device, rig->proxy, neighbour);
    bring_up(rig, rig->proxy, side->device, prefixes, HOST_PROXY);
    bring_up(rig, neighbour, side->device, prefixes, HOST_NEIGHBOUR);
    add_routes(rig, rig->proxy, side->device, prefixes, HOST_NEIGHBOUR);

    if (routed) {
        add_veth(rig, "far", side->router, side->end);
        bring_up(rig, side->router, "far", prefixes, HOST_ROUTER);
        bring_up(rig, side->end, "far", prefixes, HOST_BEYOND);
        add_routes(rig, side->end, "far", prefixes, HOST_ROUTER);
        rig_run(rig, side->router,
                "ip link show far && cd /proc/sys/net && echo 1 > ipv4/ip_forward && "
                "echo 1 > ipv6/conf/all/forwarding");
    }
    rig_run(rig, neighbour, "ip link show %s", side->device);
}

/* Each frame costs the test a copy, so the buffers are small. Each loss may cost a timeout, so that
 * is short where the kernel lets it be. */
static void suit_to_lossy_links(const struct rig *rig, struct netns host) {
    rig_run(rig, host,
            "cd /proc/sys/net/ipv4 && echo 4096 16384 262144 > tcp_wmem && "
            "if [ -e tcp_rto_min_us ]; then echo 20000 > tcp_rto_min_us; fi");
}

struct rig *rig_create(struct rig_options options) {
    struct rig *rig = allocate(sizeof *rig);
    rig->options = options;
    rig->proxy = host_create();
    rig->clients = (struct rig_side){.end = host_create(), .device = "front"};
    rig->servers = (struct rig_side){.end = host_create(), .device = "back"};
    build_side(rig, &rig->clients, (struct prefixes){"192.0.2.", "2001:db8:1::"});
    build_side(rig, &rig->servers, (struct prefixes){"198.51.100.", "2001:db8:2::"});
    if (options.links == LINKS_LOSSY) {
        suit_to_lossy_links(rig, rig->clients.end);
        suit_to_lossy_links(rig, rig->proxy);
        suit_to_lossy_links(rig, rig->servers.end);
    }
    last_rig = rig;
    return rig;
}

const char *rig_address(const char *ip, int port) {
    return format(strchr(ip, ':') ? "[%s]:%d" : "%s:%d", ip, port);
}

struct server rig_listen(const struct rig *rig) {
    netns_enter(rig->servers.end);
    const struct server server = server_listen(rig_address(rig->servers.ip, 0));
    netns_enter(rig->clients.end);
    return server;
}

struct culvertd *rig_start_daemon(const struct rig *rig, const struct culvertd_options *options,
                                  const char *yaml, ...) {
    netns_enter(rig->proxy);
    struct culvertd *daemon = culvertd_start_with(options, "%s", format_arguments(yaml));
    netns_enter(rig->clients.end);
    return daemon;
}

void rig_tune_route(const struct rig *rig, const struct rig_side *side, const char *attributes) {
    cr_assert(!rig->options.routed);
    rig_run(rig, side->end, "ip route replace %s dev %s %s", side->proxy_ip, side->device,
            attributes);
}

/* Only TCP: losing ARP too would add its own seconds of retries. */
void rig_cut_off(const struct rig *rig, const struct rig_side *side) {
    rig_run(rig, side->end,
            "nft 'table inet cut { "
            "chain in { type filter hook input priority 0; meta l4proto tcp drop; }; "
            "chain out { type filter hook output priority 0; meta l4proto tcp drop; }; }'");
}

void rig_reconnect(const struct rig *rig, const struct rig_side *side) {
    rig_run(rig, side->end, "nft delete table inet cut");
}

void rig_expect_right_checksums(const struct rig *rig) {
    const struct netns hosts[] = {rig->clients.end, rig->proxy, rig->servers.end};
    for (size_t i = 0; i < ARRAY_SIZE(hosts); i++) {
        const char *errors = rig_run(rig, hosts[i], "nstat -as '*CsumErrors' '*InHdrErrors'");
        cr_assert_null(strstr(errors, "Errors"), "%s", errors);
    }
}

void rig_print_sockets(void) {
    if (!last_rig)
        return;
    const struct netns hosts[] = {last_rig->clients.end, last_rig->proxy, last_rig->servers.end};
    for (size_t i = 0; i < ARRAY_SIZE(hosts); i++)
        fputs(rig_run(last_rig, hosts[i], "ss -HOtnio | head -n 12"), stderr);
}

void rig_set_tcp(const struct rig *rig, struct netns where, const char *name, int value) {
    rig_run(rig, where, "echo %d > /proc/sys/net/ipv4/tcp_%s", value, name);
}

void rig_narrow(const struct rig *rig, const char *device, struct netns one, struct netns other) {
    rig_run(rig, one, "ip link set %s mtu 1300", device);
    rig_run(rig, other, "ip link set %s mtu 1300", device);
}
