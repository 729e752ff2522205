/* Private network namespaces. They have no name and no route out, and vanish with the test.
 * The test's thread is in one at a time: the sockets, threads and programs that it starts belong
 * to that one for good. Without the right to make one, the test is skipped. */
#pragma once

struct netns {
    int fd;
};

/* Makes a namespace with loopback up, and enters it. */
struct netns netns_create(void);
void netns_enter(struct netns netns);

/* Joins two namespaces by a veth pair, called `device` at both ends, and leaves the thread in
 * `near`. Addresses are written "192.0.2.1/24". */
void netns_join(const char *device, struct netns near, const char *near_address, struct netns far,
                const char *far_address);

/* These act on the present namespace. */
void netns_sysctl(const char *path, const char *value); /* path: "net/ipv4/tcp_retries2" */
void netns_drop(const char *match); /* arriving packets that match, in nftables' words */
void netns_drop_nothing(void);
