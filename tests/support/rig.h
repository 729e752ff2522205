/* Clients, a proxy and servers, each in a network namespace of their own:
 *
 *     clients --- [router] --- "front" proxy "back" --- [router] --- servers
 *
 * Every host has an IPv4 and an IPv6 address. Each function leaves the test among the clients. */
#pragma once

#include "support/culvertd.h"
#include "support/sockets.h"
#include "support/wire.h"

enum rig_links {
    LINKS_VETH,        /* checksums and segmentation are left to a device that never does them */
    LINKS_NO_OFFLOADS, /* veth, with real checksums and segments */
    LINKS_LOSSY,       /* see wire.h */
};

struct rig_options {
    bool ipv6; /* the family of the addresses in struct rig_side */
    enum rig_links links;
    bool routed; /* with the routers, whose link to the end is called "far" */
};

struct rig_side {
    struct netns end, router;
    const char *device;   /* the proxy's link to this side, at both of its ends */
    const char *ip;       /* the end's */
    const char *proxy_ip; /* on this side */
    const struct wire_counts *wire;
};

struct rig {
    struct rig_options options;
    struct netns proxy;
    struct rig_side clients, servers;
};

struct rig *rig_create(struct rig_options options);

/* Runs a shell command line in one namespace, demands status 0 and returns the output. */
printf_like(3, 4) const
    char *rig_run(const struct rig *rig, struct netns where, const char *command, ...);

/* "192.0.2.1:80" or "[2001:db8::1]:80". Nothing else uses the rig's ports, so any will do. */
const char *rig_address(const char *ip, int port);

struct server rig_listen(const struct rig *rig); /* among the servers, on a free port */
printf_like(3, 4) struct culvertd *rig_start_daemon(const struct rig *rig,
                                                    const struct culvertd_options *options,
                                                    const char *yaml, ...);

/* Gives an end's route to the proxy these attributes, in the words of `ip route`: "window 9000". */
void rig_tune_route(const struct rig *rig, const struct rig_side *side, const char *attributes);

/* The end neither gets nor sends TCP, until it is reconnected. */
void rig_cut_off(const struct rig *rig, const struct rig_side *side);
void rig_reconnect(const struct rig *rig, const struct rig_side *side);

/* For a test that has failed: the TCP sockets of the last rig's hosts. */
void rig_print_sockets(void);

/* No host has received a packet with a wrong checksum. */
void rig_expect_right_checksums(const struct rig *rig);

/* Sets one of a host's net.ipv4.tcp_* values. */
void rig_set_tcp(const struct rig *rig, struct netns where, const char *name, int value);

/* Lowers the MTU of a link to 1300, at both of its ends. */
void rig_narrow(const struct rig *rig, const char *device, struct netns one, struct netns other);
