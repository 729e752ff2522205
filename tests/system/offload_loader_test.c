/* The privileged half of forwarding in the kernel: who holds what, and what is left behind. */
#include <glob.h>
#include <linux/bpf.h>
#include <linux/capability.h>
#include <net/if.h>
#include <sys/syscall.h>

#include "support/harness.h"
#include "support/offloaded.h"
#include "support/upgrades.h"

/* Debian 12's headers lack these. */
#define ATTACH_TCX_INGRESS 46
#define ATTACH_TCX_EGRESS 47

#define SWITCHED_FILE "listeners: {front: {listen: ':2000', to: '%s', offload: %s}}"
#define FRONT "192.0.2.1:2000"

static const struct rig *plain_rig(void) {
    return rig_create((struct rig_options){0});
}

static unsigned count_attached(const struct rig *rig, const char *device) {
    netns_enter(rig->proxy);
    unsigned count = 0;
    for (unsigned type = ATTACH_TCX_INGRESS; type <= ATTACH_TCX_EGRESS; type++) {
        union bpf_attr request;
        memset(&request, 0, sizeof request);
        request.query.target_fd = if_nametoindex(device);
        request.query.attach_type = type;
        cr_assert_eq(syscall(SYS_bpf, BPF_PROG_QUERY, &request, sizeof request), 0);
        count += request.query.prog_cnt;
    }
    netns_enter(rig->clients.end);
    return count;
}

static pid_t loader_of(const struct culvertd *daemon) {
    const pid_t pid = atoi(run("cat /proc/%d/task/*/children", daemon->process->pid).output);
    cr_assert_gt(pid, 0, "the daemon has no child");
    expect_contains(run_ok("tr '\\0' ' ' < /proc/%d/cmdline", pid), "--offload-loader");
    return pid;
}

static bool has_exited(pid_t pid) {
    const char *status = file_read(format("/proc/%d/status", pid));
    return !*status || strstr(status, "State:\tZ");
}

static void expect_no_thread_is_privileged(const struct culvertd *daemon) {
    const uint64_t forbidden =
        1ULL << CAP_BPF | 1ULL << CAP_PERFMON | 1ULL << CAP_NET_ADMIN | 1ULL << CAP_SYS_ADMIN;
    cleanup(globfree) glob_t threads = {0};
    cr_assert_eq(glob(format("/proc/%d/task/*/status", daemon->process->pid), 0, NULL, &threads),
                 0);
    for (size_t i = 0; i < threads.gl_pathc; i++) {
        const char *status = file_read(threads.gl_pathv[i]);
#ifdef __SANITIZE_THREAD__ /* it has a thread of its own, which it does not name */
        if (strstr(status, "Name:\tculvertd\n") &&
            !strstr(status, format("\nPid:\t%d\n", daemon->process->pid)))
            continue;
#endif
        for (const char *const *set = STRINGS("CapPrm:", "CapEff:"); *status && *set; set++)
            cr_assert_eq(strtoull(strstr(status, *set) + strlen(*set), NULL, 16) & forbidden, 0,
                         "%s", status);
    }
}

SystemTest(offload_loader, no_thread_of_the_daemon_is_privileged_even_after_an_upgrade) {
    const struct proxied proxy = offloaded_start(plain_rig(), "", "");
    proxied_link(&proxy);
    expect_no_thread_is_privileged(proxy.daemon);
    upgrade(proxy.daemon);
    proxied_link(&proxy);
    expect_no_thread_is_privileged(proxy.daemon);
}

static void expect_nothing_left_after(int signal, int status) {
    const struct rig *rig = plain_rig();
    const struct proxied proxy = offloaded_start(rig, "shutdown: {timeout: 100ms}", "");
    const struct link link = proxied_link(&proxy);
    upgrade(proxy.daemon);
    expect_forwarded(proxy.daemon, link);
    const pid_t loader = loader_of(proxy.daemon);
    cr_assert_gt(count_attached(rig, "front"), 0);

    culvertd_signal(proxy.daemon, signal);
    cr_assert_eq(culvertd_wait(proxy.daemon), status);
    expect_reset(link.client);
    expect_reset(link.server);
    eventually(count_attached(rig, "front") + count_attached(rig, "back") == 0);
    eventually(has_exited(loader));
}

SystemTest(offload_loader, nothing_is_left_after_a_stop) {
    expect_nothing_left_after(SIGTERM, 0);
}

SystemTest(offload_loader, nothing_is_left_after_sigkill) {
    expect_nothing_left_after(SIGKILL, 128 + SIGKILL);
}

SystemTest(offload_loader, its_death_cuts_no_connection) {
    const struct proxied proxy = offloaded_start(plain_rig(), "", "");
    const struct link link = proxied_link(&proxy);
    const pid_t loader = loader_of(proxy.daemon);
    cr_assert_eq(kill(loader, SIGKILL), 0);
    eventually(has_exited(loader));
    culvertd_expect_log(proxy.daemon, "loader");
    expect_forwarded(proxy.daemon, link);
    expect_relayed(link_open(proxy.address, &proxy.server));
    control_ok(proxy.daemon, "kill listener=front");
    expect_reset(link.client);
    expect_reset(link.server);
}

SystemTest(offload_loader, it_follows_interfaces_that_come_and_go) {
    const struct rig *rig = plain_rig();
    const struct server server = rig_listen(rig);
    const struct culvertd *daemon =
        offloaded_start_daemon(rig, SWITCHED_FILE, server.address, "true");
    for (int round = 0; round < 2; round++) {
        netns_join("later", rig->clients.end, "203.0.113.2/24", rig->proxy, "203.0.113.1/24");
        eventually(count_attached(rig, "later") == count_attached(rig, "front"));
        const struct link link = link_open("203.0.113.1:2000", &server);
        offload_hand_over(daemon, link);
        expect_forwarded(daemon, link);
        run_ok("ip link delete later");
        control_ok(daemon, "kill listener=front");
        expect_reset(link.server);
    }
}

SystemTest(offload_loader, a_reload_turns_it_on_and_off) {
    skip_unless_offload_is_possible();
    const struct rig *rig = plain_rig();
    const struct server server = rig_listen(rig);
    struct culvertd *daemon = rig_start_daemon(rig, &(struct culvertd_options){0}, SWITCHED_FILE,
                                               server.address, "false");
    cr_assert_eq(count_attached(rig, "front"), 0);

    culvertd_reload(daemon, SWITCHED_FILE, server.address, "true");
    offload_await_available(daemon);
    const struct link forwarded = link_open(FRONT, &server);
    offload_hand_over(daemon, forwarded);
    expect_no_thread_is_privileged(daemon);

    culvertd_reload(daemon, SWITCHED_FILE, server.address, "false");
    const struct link relayed = link_open(FRONT, &server);
    for (int i = 0; i < 30; i++, pause_seconds(0.01))
        expect_relayed(relayed);
    cr_assert(!is_offloaded(daemon, relayed.client));
    expect_forwarded(daemon, forwarded);
}

SystemTest(offload_loader, two_daemons_on_one_host_forward_side_by_side) {
    const struct rig *rig = plain_rig();
    const struct proxied first = offloaded_start(rig, "", "keepalive: 1s"),
                         second = offloaded_start(rig, "", "keepalive: 1s");
    const struct link one = proxied_link(&first), other = proxied_link(&second);
    expect_forwarded(first.daemon, one);
    expect_forwarded(second.daemon, other);
    expect_probes_answered(rig, &first);
    expect_probes_answered(rig, &second);
    abort_connection(one.client);
    culvertd_stop(first.daemon);
    expect_forwarded(second.daemon, other);
}

static void expect_relaying_on_sockets(const struct culvertd_options *options, const char *cause) {
    skip_unless_offload_is_possible();
    const struct rig *rig = plain_rig();
    const struct server server = rig_listen(rig);
    const struct culvertd *daemon =
        rig_start_daemon(rig, options, SWITCHED_FILE, server.address, "true");
    culvertd_expect_log(daemon, cause);
    cr_assert(!stat_number(daemon, "offload.available"));
    expect_contains(stat_text(daemon, "offload.problem"), cause);
    const struct link link = link_open(FRONT, &server);
    eventually((expect_relayed(link), stat_number(daemon, "offload.kept.unavailable") == 1));
    payload_transfer(link.client, link.server, 1, MIB);
}

SystemTest(offload_loader, without_privilege_the_daemon_says_what_is_missing_and_relays) {
    expect_relaying_on_sockets(&(struct culvertd_options){.process.unprivileged = true}, "CAP_BPF");
}

/* As in a container with the default seccomp profile. */
SystemTest(offload_loader, where_bpf_is_refused_the_daemon_says_so_and_relays) {
    expect_relaying_on_sockets(&(struct culvertd_options){.process.refused_calls = STRINGS("bpf")},
                               strerror(EPERM));
}
