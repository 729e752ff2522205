#include "support/offloaded.h"

#include <sys/utsname.h>

#include "support/harness.h"
#include "support/visits.h"

#define SETTLING_SECONDS 0.1 /* a younger connection is not handed over */

static size_t hand_over_bytes;

/* The daemon's own verdict would let a broken loader skip every test. */
void skip_unless_offload_is_possible(void) {
    skip_unless_root("loading BPF programs");
    struct utsname system;
    if (uname(&system) < 0 || strverscmp(system.release, "6.6") < 0)
        cr_skip_test("needs Linux 6.6, for tcx");
}

void offload_await_available(struct culvertd *daemon) {
    eventually_or(stat_number(daemon, "offload.available"), "offload is unavailable: %s",
                  stat_text(daemon, "offload.problem"));
    rest_take_baseline(daemon);
}

struct proxied offloaded_start(const struct rig *rig, const char *settings, const char *keys) {
    return proxied_start_in(rig, true, &(struct culvertd_options){0}, settings, keys);
}

struct culvertd *offloaded_start_daemon(const struct rig *rig, const char *yaml, ...) {
    skip_unless_offload_is_possible();
    struct culvertd *daemon =
        rig_start_daemon(rig, &(struct culvertd_options){0}, "tuning: {" SMALL_TABLE "}\n%s",
                         format_arguments(yaml));
    offload_await_available(daemon);
    return daemon;
}

bool is_offloaded(const struct culvertd *daemon, int client) {
    return json_is_true(json_object_get(connection_entry(daemon, client), "offloaded"));
}

static void exchange(struct link link) {
    expect_relayed(link);
    hand_over_bytes += strlen("ping");
}

void offload_hand_over(const struct culvertd *daemon, struct link link) {
    exchange(link);
    pause_seconds(SETTLING_SECONDS);
    eventually_or((exchange(link), is_offloaded(daemon, link.client)), "never handed over: %s",
                  json_dumps(json_at(control_ok(daemon, "stats"), "offload"), 0));
}

size_t offload_hand_over_bytes(void) {
    return hand_over_bytes;
}

void expect_forwarded(const struct culvertd *daemon, struct link link) {
    process_freeze(daemon->process);
    payload_transfer(link.client, link.server, 1, 256 * KIB);
    payload_transfer(link.server, link.client, 2, 256 * KIB);
    culvertd_signal(daemon, SIGCONT);
}

/* Since the hand-over, only the program can have given them a segment. */
static bool have_sockets_heard_lately(const struct rig *rig, const struct proxied *proxy) {
    const char *lines = rig_run(rig, rig->proxy, "ss -HtiO state established sport %d or dport %d",
                                address_port(proxy->address), address_port(proxy->server.address));
    size_t count = 0;
    for (const char *at = lines; (at = strstr(at, "lastrcv:")); at++) {
        const char *ack = strstr(at, "lastack:");
        count += ack && atoi(at + strlen("lastrcv:")) > atoi(ack + strlen("lastack:")) + 1500;
    }
    return count == 2;
}

void expect_probes_answered(const struct rig *rig, const struct proxied *proxy) {
    eventually(have_sockets_heard_lately(rig, proxy));
}

void expect_whole_streams(const struct proxied *proxy, struct link link) {
    const size_t size = 2 * MIB;
    sender_start(link.client, 1, size, THEN_HALF_CLOSE);
    sender_start(link.server, 2, size, THEN_HALF_CLOSE);
    payload_expect_whole(link.server, (struct payload){1, size}, 0);
    payload_expect_whole(link.client, (struct payload){2, size}, 0);
    rig_expect_right_checksums(proxy->rig);
}
