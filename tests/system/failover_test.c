/* `balance: failover`: one server at a time, and the switch from one to the next. */
#include <ctype.h>

#include "support/culvertctl.h"
#include "support/harness.h"
#include "support/upgrades.h"
#include "support/visits.h"

#define ALSO_PASSES "also passes its check"

/* Its checks go to a port of their own, so it keeps serving while it fails them, as a demoted
 * primary does. */
struct node {
    const char *address;
    const char *check_address;
    struct background_server *doctor;
};

struct cluster {
    struct culvertd *daemon;
    const char *front;
    struct node a, b, c;
};

static struct node node_at(int host, int port, int check_port) {
    return (struct node){.address = format("127.0.0.%d:%d", host, port),
                         .check_address = format("127.0.0.%d:%d", host, check_port)};
}

/* Nothing listens yet. */
static struct cluster cluster_plan(void) {
    const int port = reserve_port(), check_port = reserve_port();
    return (struct cluster){.a = node_at(2, port, check_port),
                            .b = node_at(3, port, check_port),
                            .c = node_at(4, port, check_port)};
}

static struct node *node_named(struct cluster *cluster, char name) {
    return name == 'a' ? &cluster->a : name == 'b' ? &cluster->b : &cluster->c;
}

/* `order` spells the servers of the file, and a capital has `drain: true`. */
static const char *cluster_file(struct cluster *cluster, const char *order) {
    const char *servers = "";
    for (; *order; order++) {
        const char name = (char)tolower(*order);
        servers = format("%s{name: %c, address: '%s', drain: %s}, ", servers, name,
                         node_named(cluster, name)->address, name == *order ? "false" : "true");
    }
    return format("threads: {workers: 3}\n"
                  "listeners:\n"
                  "  front: {listen: 0, to: db}\n"
                  "  hasty: {listen: 0, to: db, timeouts: {connect: 100ms}}\n"
                  "  brief: {listen: 0, to: db, timeouts: {queue: 300ms}}\n"
                  "pools: {db: {balance: failover, servers: [%s],\n"
                  "             check: {port: %d, expect: ok, " BRISK_CHECK "}}}",
                  servers, address_port(cluster->a.check_address));
}

static void pass_checks(struct node *node) {
    node->doctor = echo_server_start(node->check_address, "ok");
}

static void bring_up(const struct cluster *cluster, struct node *node) {
    pass_checks(node);
    expect_server_state(cluster->daemon, node->address, "up");
}

static void take_down(const struct cluster *cluster, struct node *node) {
    background_server_stop(node->doctor);
    expect_server_state(cluster->daemon, node->address, "down");
}

static void launch(struct cluster *cluster, const char *healthy) {
    for (const char *name = healthy; *name; name++)
        pass_checks(node_named(cluster, *name));
    cluster->daemon = culvertd_start("%s", cluster_file(cluster, "abc"));
    cluster->front = culvertd_address(cluster->daemon, "front");
    for (const char *name = healthy; *name; name++)
        expect_server_state(cluster->daemon, node_named(cluster, *name)->address, "up");
}

/* Three named servers, of which those in `healthy` pass their checks. */
static struct cluster start(const char *healthy) {
    struct cluster cluster = cluster_plan();
    for (const char *name = "abc"; *name; name++)
        named_server_start(node_named(&cluster, *name)->address, *name);
    launch(&cluster, healthy);
    return cluster;
}

/* The test plays the first two servers, and both pass their checks. */
static struct cluster start_played(struct server *a, struct server *b) {
    struct cluster cluster = cluster_plan();
    *a = server_listen(cluster.a.address);
    *b = server_listen(cluster.b.address);
    launch(&cluster, "ab");
    return cluster;
}

static int waiting_client(const struct cluster *cluster) {
    const int client = client_connect(cluster->front);
    expect_connection(cluster->daemon, client, "state", "waiting");
    return client;
}

static struct link link_awaiting_reply(const struct cluster *cluster, const struct server *server) {
    const struct link link = link_open(cluster->front, server);
    send_text(link.client, "request");
    expect_text(link.server, "request");
    return link;
}

/* Nothing reaches its server any more. The client's own reset may come a moment later. */
static void expect_cut_off(int fd) {
    char byte = 'x';
    const ssize_t result = try_send(fd, &byte, 1) ?: try_receive(fd, &byte, 1);
    cr_assert_eq(result, -ECONNRESET, "the old server can still be reached");
}

/* On `b` after `a` has gone and come back. */
static struct cluster start_failed_over(void) {
    struct cluster cluster = start("ab");
    expect_visits(cluster.front, "a");
    take_down(&cluster, &cluster.a);
    expect_visits(cluster.front, "b");
    bring_up(&cluster, &cluster.a);
    return cluster;
}

SystemTest(failover, cannot_do_without_a_check) {
    const struct outcome outcome =
        run(CULVERTD " --check -c %s",
            file_write(scratch_path("unchecked.yaml"),
                       "listeners: {front: {listen: 0, to: db}}\n"
                       "pools: {db: {balance: failover, check: false, servers: []}}"));
    cr_assert_eq(outcome.status, 2);
    expect_line(outcome.errors, "needs.*check");
}

SystemTest(failover, checks_connects_unless_told_more) {
    const char *a = reserve_address();
    const struct culvertd *daemon = culvertd_start(
        "listeners: {front: {listen: 0, to: {balance: failover, servers: ['%s', '%s']}}}", a,
        named_server('b'));
    expect_server_state(daemon, a, "down");
    expect_visits(culvertd_address(daemon, "front"), "bbb");
}

SystemTest(failover, every_client_goes_to_the_first_server_that_is_up) {
    expect_visits(start("abc").front, "aaaaaa");
    expect_visits(start("bc").front, "bbbbbb");
}

SystemTest(failover, a_quicker_first_check_does_not_beat_the_order_of_the_file) {
    struct cluster cluster = cluster_plan();
    named_server_start(cluster.a.address, 'a');
    named_server_start(cluster.b.address, 'b');
    const struct server slow_doctor = server_listen(cluster.a.check_address);
    launch(&cluster, "b");
    const int client = waiting_client(&cluster);
    send_text(server_accept(&slow_doctor), "ok");
    expect_text(client, "a");
}

SystemTest(failover, there_is_no_failback_until_the_active_server_fails) {
    struct cluster cluster = start_failed_over();
    const struct visit held = visit_open(cluster.front);
    bring_up(&cluster, &cluster.c);
    expect_visits(cluster.front, "bbbbbb");
    expect_echo(held.fd, "undisturbed");

    take_down(&cluster, &cluster.b);
    expect_visits(cluster.front, "aaa");
    expect_reset(held.fd);
}

SystemTest(failover, the_choice_outlasts_reloads) {
    struct cluster cluster = start_failed_over();
    const struct visit held = visit_open(cluster.front);
    bring_up(&cluster, &cluster.c);
    for (const char *const *order = STRINGS("abc", "cab", "ab", "acb"); *order; order++) {
        culvertd_reload(cluster.daemon, "%s", cluster_file(&cluster, *order));
        expect_visits(cluster.front, "bbb");
    }
    expect_echo(held.fd, "undisturbed");
}

SystemTest(failover, a_renamed_pool_is_the_same_pool) {
    struct cluster cluster = start_failed_over();
    const struct visit held = visit_open(cluster.front);
    char *renamed = format("%s", cluster_file(&cluster, "abc"));
    for (char *at = renamed; (at = strstr(at, "db"));)
        at[0] = 'p', at[1] = 'g';
    culvertd_rewrite(cluster.daemon, "%s", renamed);
    control_ok(cluster.daemon, "reload --dry-run");
    control_ok(cluster.daemon, "enable db/b");
    control_ok(cluster.daemon, "reload");
    control_ok(cluster.daemon, "enable pg/b");
    expect_visits(cluster.front, "bbb");
    upgrade(cluster.daemon);
    expect_echo(held.fd, "undisturbed");

    take_down(&cluster, &cluster.b);
    expect_reset(held.fd);
    expect_visits(cluster.front, "aaa");
}

/* The listener leads to a failover pool "next" of the first two servers, which follows `other`. */
static void reload_with(const struct cluster *cluster, const char *other) {
    culvertd_reload(cluster->daemon,
                    "threads: {workers: 3}\nlisteners: {front: {listen: 0, to: next}}\n"
                    "pools: {%s, next: {balance: failover, servers: ['%s', '%s'],\n"
                    "        check: {port: %d, expect: ok, " BRISK_CHECK "}}}",
                    other, cluster->a.address, cluster->b.address,
                    address_port(cluster->a.check_address));
}

SystemTest(failover, a_pool_that_is_split_goes_on_as_the_part_that_fails_over) {
    struct cluster cluster = start_failed_over();
    const struct visit held = visit_open(cluster.front);
    reload_with(&cluster, format("reads: ['%s']", cluster.b.address));
    expect_visits(cluster.front, "bbb");
    background_server_stop(cluster.b.doctor);
    expect_reset(held.fd);
}

SystemTest(failover, a_new_pool_starts_on_the_server_that_another_is_on) {
    struct cluster cluster = start_failed_over();
    reload_with(&cluster, "db: {servers: []}");
    expect_visits(cluster.front, "bbb");
}

SystemTest(failover, the_choice_outlasts_an_upgrade) {
    struct cluster cluster = start_failed_over();
    const struct visit held = visit_open(cluster.front);
    upgrade(cluster.daemon);
    expect_visits(cluster.front, "bbb");
    expect_echo(held.fd, "undisturbed");

    take_down(&cluster, &cluster.b);
    expect_reset(held.fd);
    expect_visits(cluster.front, "aaa");
}

SystemTest(failover, all_connections_are_reset_before_a_client_reaches_the_next_server) {
    struct server a, b;
    struct cluster cluster = start_played(&a, &b);
    struct link links[60];
    for (size_t i = 0; i < ARRAY_SIZE(links); i++)
        links[i] = link_awaiting_reply(&cluster, &a);

    /* A client that `a` refuses is already waiting when the switch comes. */
    close(a.fd);
    client_connect(cluster.front);
    background_server_stop(cluster.a.doctor);
    server_accept(&b);
    for (size_t i = 0; i < ARRAY_SIZE(links); i++)
        cr_assert(socket_is_readable(links[i].server), "the old server still has connection %zu",
                  i);
    for (size_t i = 0; i < ARRAY_SIZE(links); i++) {
        expect_reset(links[i].client);
        expect_reset(links[i].server);
    }
    expect_stat(cluster.daemon, "totals.closed.server_down", ARRAY_SIZE(links));
}

SystemTest(failover, a_refused_connect_sends_no_client_to_a_standby) {
    struct cluster cluster = cluster_plan();
    const struct background_server *b = named_server_start(cluster.b.address, 'b');
    launch(&cluster, "ab");
    const int client = client_connect(cluster.front);
    eventually(server_number(cluster.daemon, cluster.a.address, "failures") > 0);
    named_server_start(cluster.a.address, 'a');
    expect_text(client, "a");
    cr_assert_eq(b->accepted, 0);
}

SystemTest(failover, removing_the_active_server_from_the_file_leaves_no_second_writer) {
    struct cluster cluster = start("ab");
    const struct visit held = visit_open(cluster.front);
    culvertd_reload(cluster.daemon, "%s", cluster_file(&cluster, "bc"));
    expect_visits(cluster.front, "b");
    expect_cut_off(held.fd);
}

SystemTest(failover, with_none_up_clients_wait_past_the_connect_timeout_and_are_served) {
    struct cluster cluster = start("a");
    const struct visit held = visit_open(cluster.front);
    take_down(&cluster, &cluster.a);
    const int client = client_connect(culvertd_address(cluster.daemon, "hasty"));
    send_text(client, "early");
    expect_silence(client, 0.4);
    bring_up(&cluster, &cluster.c);
    expect_text(client, "cearly");
    expect_cut_off(held.fd);
}

SystemTest(failover, connections_outlast_failed_checks_if_no_other_server_takes_over) {
    struct cluster cluster = start("a");
    const struct visit held = visit_open(cluster.front);
    take_down(&cluster, &cluster.a);
    const int client = waiting_client(&cluster);
    bring_up(&cluster, &cluster.a);
    expect_text(client, "a");
    expect_echo(held.fd, "undisturbed");
}

SystemTest(failover, the_wait_ends_at_the_queue_timeout) {
    const struct cluster cluster = start("");
    const char *brief = culvertd_address(cluster.daemon, "brief");
    const double started = now_seconds();
    expect_turned_away(brief);
    cr_assert_geq(now_seconds() - started, 0.29);
    expect_stat(cluster.daemon, "totals.closed.no_server", 1);
}

SystemTest(failover, waiting_clients_outlast_a_reload_and_an_upgrade) {
    struct cluster cluster = start("");
    const int client = waiting_client(&cluster);
    culvertd_reload(cluster.daemon, "%s", cluster_file(&cluster, "cb"));
    upgrade(cluster.daemon);
    bring_up(&cluster, &cluster.b);
    expect_text(client, "b");
}

SystemTest(failover, a_drain_switches_over_and_enable_does_not_switch_back) {
    const struct cluster cluster = start("ab");
    const struct visit held = visit_open(cluster.front);
    control_ok(cluster.daemon, "drain a");
    expect_visits(cluster.front, "b");
    expect_cut_off(held.fd);
    expect_stat(cluster.daemon, "totals.closed.drained", 1);

    control_ok(cluster.daemon, "enable a");
    expect_visits(cluster.front, "bbb");
}

SystemTest(failover, a_drain_in_the_file_switches_over) {
    struct cluster cluster = start("abc");
    const struct visit held = visit_open(cluster.front);
    culvertd_reload(cluster.daemon, "%s", cluster_file(&cluster, "ABc"));
    expect_visits(cluster.front, "c");
    expect_reset(held.fd);
}

SystemTest(failover, draining_a_standby_disturbs_nobody) {
    const struct cluster cluster = start("ab");
    const struct visit held = visit_open(cluster.front);
    control_ok(cluster.daemon, "drain b --wait");
    expect_visits(cluster.front, "aaa");
    expect_echo(held.fd, "undisturbed");
}

SystemTest(failover, a_switchover_holds_new_clients_until_a_reply_that_is_due_has_passed) {
    struct server a, b;
    const struct cluster cluster = start_played(&a, &b);
    const struct link busy = link_awaiting_reply(&cluster, &a);
    control_ok(cluster.daemon, "drain a --over 120s");
    const int client = waiting_client(&cluster);
    expect_silence(busy.client, 0.7); /* longer than a plain drain allows */
    cr_assert_not(server_has_client(&b));

    send_text(busy.server, "reply");
    expect_text(busy.client, "reply");
    expect_reset(busy.client);
    expect_relayed((struct link){client, server_accept(&b)});
}

SystemTest(failover, a_switchover_does_not_wait_long_for_a_reply_that_never_comes) {
    struct server a, b;
    const struct cluster cluster = start_played(&a, &b);
    const struct link stuck = link_awaiting_reply(&cluster, &a);
    const double started = now_seconds();
    control_ok(cluster.daemon, "drain a");
    expect_relayed(link_open(cluster.front, &b));
    cr_assert_geq(now_seconds() - started, 0.4);
    cr_assert(socket_is_readable(stuck.server));
    expect_reset(stuck.client);
    expect_stat(cluster.daemon, "totals.closed.drained", 1);
}

SystemTest(failover, an_upgrade_during_a_switchover_lets_no_client_through_early) {
    struct server a, b;
    const struct cluster cluster = start_played(&a, &b);
    const struct link busy = link_awaiting_reply(&cluster, &a);
    control_ok(cluster.daemon, "drain a --over 120s");
    const int client = waiting_client(&cluster);
    upgrade(cluster.daemon);
    expect_silence(busy.client, 0.2);
    cr_assert_not(server_has_client(&b));

    send_text(busy.server, "reply");
    expect_text(busy.client, "reply");
    expect_relayed((struct link){client, server_accept(&b)});
}

SystemTest(failover, enable_during_a_switchover_makes_no_second_writer) {
    struct server a, b;
    const struct cluster cluster = start_played(&a, &b);
    const struct link busy = link_awaiting_reply(&cluster, &a);
    control_ok(cluster.daemon, "drain a --over 120s");
    const int client = waiting_client(&cluster);
    control_ok(cluster.daemon, "enable a");
    expect_silence(busy.client, 0.2);
    cr_assert_not(server_has_client(&b));

    send_text(busy.server, "reply");
    expect_text(busy.client, "reply");
    expect_reset(busy.client);
    expect_relayed((struct link){client, server_accept(&b)});
}

SystemTest(failover, enable_calls_off_a_switchover_that_has_no_successor) {
    struct server a, b;
    const struct cluster cluster = start_played(&a, &b);
    const struct link busy = link_awaiting_reply(&cluster, &a);
    control_ok(cluster.daemon, "drain b");
    control_ok(cluster.daemon, "drain a --over 120s");
    const int client = waiting_client(&cluster);
    control_ok(cluster.daemon, "enable a");
    expect_relayed((struct link){client, server_accept(&a)});
    send_text(busy.server, "reply");
    expect_text(busy.client, "reply");
    expect_silence(busy.client, 0.3);
}

SystemTest(failover, a_drain_with_no_successor_still_empties_the_server) {
    const struct cluster cluster = start("a");
    const struct visit held = visit_open(cluster.front);
    control_ok(cluster.daemon, "drain a --wait");
    expect_reset(held.fd);
    waiting_client(&cluster);
}

SystemTest(failover, a_server_that_fails_during_its_switchover_is_left_at_once) {
    struct server a, b;
    const struct cluster cluster = start_played(&a, &b);
    const struct link busy = link_awaiting_reply(&cluster, &a);
    control_ok(cluster.daemon, "drain a --over 120s");
    const int client = waiting_client(&cluster);
    background_server_stop(cluster.a.doctor);
    expect_reset(busy.client);
    expect_relayed((struct link){client, server_accept(&b)});
}

static void expect_standing(const struct cluster *cluster, const struct node *node,
                            const char *role, bool also_passing) {
    json_t *reply = json_loads(culvertctl_ok(cluster->daemon, "servers --json"), 0, NULL);
    json_t *entry = json_find(json_at(reply, "servers"), "address", node->address);
    cr_assert_str_eq(json_text_at(entry, "role"), role);
    cr_assert_eq(json_number_at(entry, "also_passing"), also_passing);
    expect_line(culvertctl_ok(cluster->daemon, "metrics"),
                "^culvert_server_also_passing\\{.*\"%s\".*\\} %d$", node->address, also_passing);
}

SystemTest(failover, a_second_server_that_passes_is_reported) {
    struct cluster cluster = start("b");
    expect_visits(cluster.front, "b");
    expect_standing(&cluster, &cluster.a, "standby", false);
    cr_assert_eq(culvertd_log_count(cluster.daemon, ALSO_PASSES), 0);

    bring_up(&cluster, &cluster.a);
    culvertd_expect_log(cluster.daemon, ALSO_PASSES);
    expect_standing(&cluster, &cluster.a, "standby", true);
    expect_standing(&cluster, &cluster.b, "active", false);
    const unsigned checks = cluster.a.doctor->accepted;
    eventually(cluster.a.doctor->accepted > checks + 3);
    cr_assert_eq(culvertd_log_count(cluster.daemon, ALSO_PASSES), 1);

    take_down(&cluster, &cluster.a);
    expect_standing(&cluster, &cluster.a, "standby", false);
}

SystemTest(failover, a_drained_server_that_passes_draws_no_warning) {
    struct cluster cluster = start("b");
    control_ok(cluster.daemon, "drain a");
    pass_checks(&cluster.a);
    expect_stat(cluster.daemon, "servers.a.also_passing", true);
    const unsigned checks = cluster.a.doctor->accepted;
    eventually(cluster.a.doctor->accepted > checks + 3);
    cr_assert_eq(culvertd_log_count(cluster.daemon, ALSO_PASSES), 0);
}
