#include "support/netns.h"

#include <criterion/criterion.h>
#include <errno.h>
#include <fcntl.h>
#include <sched.h>

#include "support/process.h"
#include "support/scratch.h"

static bool entered;

/* Keeps a mistaken test away from the machine's own network. */
static void expect_private(void) {
    cr_assert(entered, "call netns_create first");
}

struct netns netns_create(void) {
    if (unshare(CLONE_NEWNET) < 0)
        cr_skip_test("needs root, for a network namespace: %s", strerror(errno));
    entered = true;
    const struct netns netns = {open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC)};
    cr_assert(netns.fd >= 0, "cannot open the namespace: %s", strerror(errno));
    run_ok("ip link set lo up");
    return netns;
}

void netns_enter(struct netns netns) {
    cr_assert(setns(netns.fd, CLONE_NEWNET) == 0, "setns: %s", strerror(errno));
}

static void bring_up(struct netns netns, const char *device, const char *address) {
    netns_enter(netns);
    run_ok("ip address add %s dev %s && ip link set %s up", address, device, device);
}

void netns_join(const char *device, struct netns near, const char *near_address, struct netns far,
                const char *far_address) {
    netns_enter(near);
    run_ok("ip link add name %s type veth peer name %s netns /proc/%d/fd/%d", device, device,
           getpid(), far.fd);
    bring_up(far, device, far_address);
    bring_up(near, device, near_address);
}

void netns_sysctl(const char *path, const char *value) {
    expect_private();
    run_ok("echo '%s' > /proc/sys/%s", value, path);
}

void netns_drop(const char *match) {
    expect_private();
    run_ok("nft 'add table inet faults; "
           "add chain inet faults input { type filter hook input priority 0; }; "
           "add rule inet faults input %s drop'",
           match);
}

void netns_drop_nothing(void) {
    expect_private();
    run_ok("nft delete table inet faults");
}
