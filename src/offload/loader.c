#include "offload/loader.h"

#include <ifaddrs.h>
#include <linux/ethtool.h>
#include <linux/if_packet.h>
#include <linux/rtnetlink.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "base/capabilities.h"
#include "base/hash.h"
#include "offload/program.h"

/* A daemon that is killed closes this socket before its connections, whose resets need the hooks.
 */
#define EXIT_WAIT_MS 2000

struct interface {
    unsigned index;
    int links[HOOK_COUNT]; /* -1 if it was left out */
    bool is_present;
    UT_hash_handle hh;
};

struct loader {
    struct program program;
    struct interface *interfaces;
    int changes;     /* netlink */
    int keeper[2];   /* the daemon has the second, and the links wait in it */
    size_t messages; /* that hold them */
    struct buffer warnings;
};

static int tell_daemon(const char *text, const int *descriptors, size_t count) {
    struct loader_reply reply = {.pid = getpid()};
    snprintf(reply.text, sizeof reply.text, "%s", text);
    return message_send(STDIN_FILENO, &reply, sizeof reply, descriptors, count);
}

/* What such hardware has merged cannot be cut into segments again. */
static bool has_large_receive_offload(int fd, const char *name) {
    struct ethtool_value value = {.cmd = ETHTOOL_GFLAGS};
    struct ifreq request = {.ifr_data = (char *)&value};
    snprintf(request.ifr_name, sizeof request.ifr_name, "%s", name);
    return ioctl(fd, SIOCETHTOOL, &request) == 0 && (value.data & ETH_FLAG_LRO);
}

static void detach(struct interface *interface) {
    for (enum hook hook = 0; hook < HOOK_COUNT; hook++)
        fd_close(&interface->links[hook]);
}

/* Egress comes first: a connection is offered only where both hooks have seen it. */
static void attach(struct loader *loader, struct interface *interface, const char *name) {
    if (has_large_receive_offload(loader->changes, name)) {
        buffer_printf(&loader->warnings,
                      "connections through %s stay on sockets until `ethtool -K %s lro off`\n",
                      name, name);
        return;
    }
    int result = interface->links[HOOK_EGRESS] =
        program_attach(&loader->program, HOOK_EGRESS, interface->index);
    if (result >= 0)
        result = interface->links[HOOK_INGRESS] =
            program_attach(&loader->program, HOOK_INGRESS, interface->index);
    if (result >= 0)
        return;
    detach(interface);
    if (result != -ENODEV)
        buffer_printf(&loader->warnings, "cannot attach to %s: %s\n", name, strerror(-result));
}

/* Puts the present links into the daemon's socket, and then takes the former ones out. */
static void leave_links_with_daemon(struct loader *loader) {
    int links[MESSAGE_DESCRIPTORS_MAX];
    size_t count = 0, sent = 0;
    hash_for_each (interface, loader->interfaces) {
        for (enum hook hook = 0; hook < HOOK_COUNT && interface->links[hook] >= 0; hook++)
            links[count++] = interface->links[hook];
        if (count + HOOK_COUNT > ARRAY_SIZE(links) || !interface->hh.next) {
            sent += message_send(loader->keeper[0], "", 1, links, count) == 0;
            count = 0;
        }
    }
    for (; loader->messages > 0; loader->messages--)
        recv(loader->keeper[1], &(char){0}, 1, MSG_DONTWAIT);
    loader->messages = sent;
}

/* Returns the interface if this entry is the link layer's for an Ethernet that takes in packets. */
static unsigned hookable_index(const struct ifaddrs *entry) {
    const struct sockaddr_ll *link = (const void *)entry->ifa_addr;
    return link && link->sll_family == AF_PACKET && link->sll_hatype == ARPHRD_ETHER &&
                   !(entry->ifa_flags & IFF_SLAVE)
               ? (unsigned)link->sll_ifindex
               : 0;
}

static int follow_interfaces(struct loader *loader) {
    while (recv(loader->changes, NULL, 0, MSG_DONTWAIT | MSG_TRUNC) >= 0 || errno == ENOBUFS)
        continue;
    struct ifaddrs *entries;
    if (getifaddrs(&entries) < 0)
        return -errno;
    for (const struct ifaddrs *entry = entries; entry; entry = entry->ifa_next) {
        const unsigned index = hookable_index(entry);
        struct interface *interface = NULL;
        HASH_FIND(hh, loader->interfaces, &index, sizeof index, interface);
        if (index != 0 && !interface && (interface = malloc(sizeof *interface))) {
            *interface = (struct interface){.index = index, .links = {-1, -1}};
            HASH_ADD(hh, loader->interfaces, index, sizeof index, interface);
            attach(loader, interface, entry->ifa_name);
        } else if (interface && interface->links[HOOK_INGRESS] < 0 &&
                   !has_large_receive_offload(loader->changes, entry->ifa_name)) {
            attach(loader, interface, entry->ifa_name);
        }
        if (interface)
            interface->is_present = true;
    }
    freeifaddrs(entries);
    struct interface *interface, *next;
    HASH_ITER (hh, loader->interfaces, interface, next) {
        if (!interface->is_present) {
            HASH_DEL(loader->interfaces, interface);
            detach(interface);
            free(interface);
        } else {
            interface->is_present = false;
        }
    }
    leave_links_with_daemon(loader);
    return 0;
}

static int open_sockets(struct loader *loader) {
    const struct sockaddr_nl links = {.nl_family = AF_NETLINK, .nl_groups = RTMGRP_LINK};
    loader->changes = socket(AF_NETLINK, SOCK_RAW, NETLINK_ROUTE);
    return loader->changes < 0 ||
                   bind(loader->changes, (const struct sockaddr *)&links, sizeof links) < 0 ||
                   socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, loader->keeper) < 0
               ? -errno
               : 0;
}

static int start(struct loader *loader, struct buffer *errors) {
    struct loader_request request;
    int maps[MAP_COUNT];
    const int count = message_receive(STDIN_FILENO, &request, sizeof request, maps, MAP_COUNT);
    if ((count != 0 && count != MAP_COUNT) || request.parameters.layout != OFFLOAD_LAYOUT)
        return invalid(errors, "the loader is of version " PACKAGE_VERSION
                               ", and does not understand this daemon");
    if (request.network_namespace != network_namespace())
        return invalid(errors, "the loader runs in another network namespace");
    if (capabilities_missing_for_bpf())
        return buffer_fail(errors, -EPERM, "the loader lacks %s", capabilities_missing_for_bpf());
    int result = program_load(&loader->program, &request.parameters, count ? maps : NULL, errors);
    if (result < 0)
        return result;
    result = open_sockets(loader) ?: follow_interfaces(loader);
    return result == 0
               ? 0
               : buffer_fail(errors, result, "cannot list the interfaces: %s", strerror(-result));
}

static void serve(struct loader *loader) {
    struct pollfd watched[] = {{.fd = STDIN_FILENO}, {.fd = loader->changes, .events = POLLIN}};
    do {
        char *lines = loader->warnings.data;
        for (const char *line; lines && (line = strtok_r(lines, "\n", &lines));)
            tell_daemon(line, NULL, 0);
        buffer_free(&loader->warnings);
        if (poll(watched, ARRAY_SIZE(watched), -1) > 0 && watched[1].revents)
            follow_interfaces(loader);
    } while (watched[0].revents == 0);
}

int loader_run(void) {
    static struct loader loader;
    struct ucred daemon;
    if (getsockopt(STDIN_FILENO, SOL_SOCKET, SO_PEERCRED, &daemon, &(socklen_t){sizeof daemon}) <
        0) {
        fputs("culvertd: " LOADER_FLAG " is for the daemon and culvert-offload.socket to use\n",
              stderr);
        return EXIT_FAILURE;
    }
    prctl(PR_SET_NAME, "culvert-offload");
    /* glibc wraps this call only from 2.36. */
    struct pollfd daemon_exit = {.fd = (int)syscall(SYS_pidfd_open, daemon.pid, 0),
                                 .events = POLLIN};
    cleanup_buffer struct buffer errors = {0};
    if (start(&loader, &errors) < 0) {
        tell_daemon(buffer_text(&errors), NULL, 0);
        return EXIT_FAILURE;
    }
    int descriptors[MAP_COUNT + 1] = {[MAP_COUNT] = loader.keeper[1]};
    memcpy(descriptors, loader.program.maps, sizeof loader.program.maps);
    if (tell_daemon("", descriptors, ARRAY_SIZE(descriptors)) == 0) {
        serve(&loader);
        poll(&daemon_exit, 1, EXIT_WAIT_MS);
    }
    return EXIT_SUCCESS;
}
