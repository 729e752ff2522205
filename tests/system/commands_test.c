/* Each command, through the control socket itself. */
#include "support/culvertctl.h"
#include "support/harness.h"
#include "support/scene.h"
#include "support/upgrades.h"

static json_t *listed(const struct scene *scene, const char *filters) {
    return json_at(control_ok(scene->daemon, "connections %s", filters), "connections");
}

static size_t count_listed(const struct scene *scene, const char *filters) {
    return json_array_size(listed(scene, filters));
}

/* A field of the only connection that matches, or "". */
static const char *listed_text(const struct scene *scene, const char *filters, const char *key) {
    return json_string_value(json_at(json_array_get(listed(scene, filters), 0), key)) ?: "";
}

static double seconds_at(json_t *root, const char *path) {
    cr_assert(json_is_number(json_at(root, path)), "no number at %s", path);
    return json_number_value(json_at(root, path));
}

static bool is_served_from(const struct scene *scene, const char *ip) {
    cleanup_close int fd = try_connect(format("%s:0", ip), scene->echo);
    char byte;
    return fd >= 0 && try_send(fd, "x", 1) == 0 && try_receive(fd, &byte, 1) == 1;
}

SystemTest(commands, connections_describes_each_one) {
    const struct scene scene = scene_start("");
    cr_assert_eq(count_listed(&scene, ""), 0);
    int fd;
    scene_hold_a(&scene, &fd, 1);
    expect_echo(fd, "12345");
    expect_stat(scene.daemon, "totals.bytes_out", 6);

    json_t *connection = json_array_get(listed(&scene, ""), 0);
    cr_assert_gt(json_number_at(connection, "id"), 0);
    cr_assert_str_eq(json_text_at(connection, "listener"), "front");
    cr_assert_str_eq(json_text_at(connection, "client"), socket_local_address(fd));
    cr_assert_str_eq(json_text_at(connection, "server"), scene.a);
    cr_assert_str_eq(json_text_at(connection, "pool"), "pair");
    cr_assert_str_eq(json_text_at(connection, "state"), "open");
    cr_assert_eq(json_number_at(connection, "bytes_in"), 5);
    cr_assert_eq(json_number_at(connection, "bytes_out"), 6);
    cr_assert_lt(json_number_at(connection, "worker"), 2);
    cr_assert_leq(seconds_at(connection, "idle_seconds"), seconds_at(connection, "age_seconds"));
    cr_assert(json_is_null(json_at(connection, "stalled")));
    cr_assert(json_is_null(json_at(connection, "server_name")));
}

SystemTest(commands, connections_names_the_stalled_side_and_the_state) {
    const struct server server = server_listen(LOOPBACK);
    const struct scene scene = {.daemon = culvertd_start_proxy(server.address, "")};
    const struct link link = link_open(culvertd_address(scene.daemon, "front"), &server);
    struct payload up = {.seed = 1}, down = {.seed = 2};

    const size_t sent = payload_send_until_blocked(link.client, &up);
    eventually(strcmp(listed_text(&scene, "", "stalled"), "server") == 0);
    payload_send_until_blocked(link.server, &down);
    eventually(strcmp(listed_text(&scene, "", "stalled"), "both") == 0);
    payload_expect(link.server, &(struct payload){.seed = 1}, sent);
    eventually(strcmp(listed_text(&scene, "", "stalled"), "client") == 0);
    half_close(link.client);
    eventually(strcmp(listed_text(&scene, "", "state"), "half_closed") == 0);
}

SystemTest(commands, filters_select_and_combine) {
    const struct scene scene = scene_start("");
    int fds[2];
    scene_hold_a(&scene, fds, 2);
    scene_echo_from(&scene, "127.0.1.1");
    scene_echo_from(&scene, "127.0.1.2");
    scene_echo_from(&scene, "127.0.2.1");

    cr_assert_eq(count_listed(&scene, ""), 5);
    cr_assert_eq(count_listed(&scene, "listener=echo"), 3);
    cr_assert_eq(count_listed(&scene, "client=127.0.1.0/24"), 2);
    cr_assert_eq(count_listed(&scene, "client=::/0"), 0);
    cr_assert_eq(count_listed(&scene, "client=127.0.1.0/24 listener=front"), 0);
    cr_assert_eq(count_listed(&scene, format("server=%s", scene.a)), 2);
    cr_assert_eq(count_listed(&scene, format("server=pair/%s", scene.a)), 2);
    cr_assert_eq(count_listed(&scene, "server=127.0.0.1"), 2);
    cr_assert_eq(count_listed(&scene, format("server=%s", scene.b)), 0);
    cr_assert_eq(count_listed(&scene, "idle=1h"), 0);
    const char *by_id =
        format("id=%ld", json_number_at(listed(&scene, "client=127.0.2.1"), "0.id"));
    cr_assert_eq(count_listed(&scene, by_id), 1);
    expect_contains(listed_text(&scene, by_id, "client"), "127.0.2.1:");
}

RelayTest(commands, source_is_what_the_server_sees_and_selects_the_connection) {
    const struct proxied proxy = proxied_start("", "");
    const struct scene scene = {.daemon = proxy.daemon};
    const struct link spared = proxied_link(&proxy), link = proxied_link(&proxy);
    expect_relayed(link);
    const char *source = socket_peer_address(link.server), *port = strrchr(source, ':');
    for (const char *const *value = STRINGS(source, port, port + 1); *value; value++) {
        cr_assert_eq(count_listed(&scene, format("source=%s", *value)), 1);
        cr_assert_str_eq(listed_text(&scene, format("source=%s", *value), "source"), source);
    }
    cr_assert_eq(count_listed(&scene, format("source=%.*s", (int)(port - source), source)), 2);
    cr_assert_eq(count_listed(&scene, format("source=192.0.2.1%s", port)), 0);
    cr_assert_eq(count_listed(&scene, "source=192.0.2.0/24"), 0);
    expect_contains(control_error(proxy.daemon, "kill source=db1:80"), "expected 10.0.0.1:41234");
    expect_contains(control_error(proxy.daemon, "kill source=1-65535"), "expected 10.0.0.1:41234");
    expect_line(culvertctl_ok(proxy.daemon, "connections --wide"), " client +%s$", source);

    control_ok(proxy.daemon, "kill source=%s", source);
    expect_reset(link.client);
    expect_relayed(spared);
}

static void expect_waiting_for(const struct scene *scene, const char *side) {
    eventually(count_listed(scene, format("waiting_for=%s", side)) == 1);
    upgrade(scene->daemon);
    cr_assert_str_eq(listed_text(scene, "", "waiting_for"), side);
    cr_assert_eq(
        count_listed(scene, "waiting_for=client") + count_listed(scene, "waiting_for=server"), 1);
}

RelayTest(commands, waiting_for_follows_the_last_speaker_through_upgrades) {
    const struct proxied proxy = proxied_start("", "");
    const struct scene scene = {.daemon = proxy.daemon};
    const struct link link = proxied_link(&proxy);
    send_text(link.client, "query");
    expect_text(link.server, "query");
    expect_waiting_for(&scene, "server");
    send_text(link.server, "rows");
    expect_text(link.client, "rows");
    expect_waiting_for(&scene, "client");
    half_close(link.client);
    expect_eof(link.server);
    expect_waiting_for(&scene, "server");
    expect_contains(control_error(proxy.daemon, "kill waiting_for=db"), "client or server");
}

SystemTest(commands, an_echo_has_no_source_and_waits_for_its_client) {
    const struct scene scene = scene_start("");
    scene_echo_from(&scene, "127.0.0.2");
    cr_assert(json_is_null(json_at(listed(&scene, "waiting_for=client"), "0.source")));
    cr_assert_eq(count_listed(&scene, "source=0.0.0.0/0"), 0);
}

SystemTest(commands, the_idle_filter_counts_from_the_last_byte) {
    const struct scene scene = scene_start("");
    const int busy = scene_echo_from(&scene, "127.0.0.2");
    scene_echo_from(&scene, "127.0.0.3");
    eventually(count_listed(&scene, "idle=1s") == 2);
    eventually((expect_echo(busy, "x"), count_listed(&scene, "idle=1s") == 1));
    cr_assert_eq(count_listed(&scene, "idle=1s client=127.0.0.3"), 1);
}

SystemTest(commands, kill_resets_both_sides_of_only_what_matches) {
    const struct server server = server_listen(LOOPBACK);
    struct culvertd *proxy = culvertd_start_proxy(server.address, "");
    const char *front = culvertd_address(proxy, "front");
    const struct link spared = link_open(front, &server);
    struct link doomed = {.client = client_connect_from("127.0.0.2:0", front)};
    doomed.server = server_accept(&server);
    expect_relayed(doomed);

    expect_contains(control_error(proxy, "kill"), "needs a filter");
    json_t *rehearsal = control_ok(proxy, "kill client=127.0.0.2 --dry-run");
    cr_assert(json_number_at(rehearsal, "dry_run"));
    cr_assert_eq(json_array_size(json_at(rehearsal, "connections")), 1);
    expect_relayed(doomed);

    cr_assert_eq(json_number_at(control_ok(proxy, "kill client=127.0.0.2"), "killed"), 1);
    expect_reset(doomed.client);
    expect_reset(doomed.server);
    expect_relayed(spared);
    expect_stat(proxy, "listeners.front.closed.killed", 1);
    cr_assert_eq(json_number_at(control_ok(proxy, "kill client=127.0.0.2"), "killed"), 0);
}

SystemTest(commands, kill_reaches_connections_that_are_not_open_yet) {
    struct culvertd *proxy =
        culvertd_start("defaults: {timeouts: {connect: 1h, handshake: 1h}}\n"
                       "listeners:\n"
                       "  connecting: {listen: 0, to: '%1$s'}\n"
                       "  proxy_header: {listen: 0, to: '%1$s', accept_proxy: [127.0.0.1]}\n"
                       "  routing: {listen: 0, routes: {'*': '%1$s'}}\n",
                       server_unresponsive().address);
    const struct scene scene = {.daemon = proxy};
    for (const char *const *state = STRINGS("connecting", "proxy_header", "routing"); *state;
         state++) {
        const int fd = client_connect(culvertd_address(proxy, *state));
        eventually(strcmp(listed_text(&scene, format("listener=%s", *state), "state"), *state) ==
                   0);
        cr_assert_eq(json_number_at(control_ok(proxy, "kill listener=%s", *state), "killed"), 1);
        expect_reset(fd);
    }
}

SystemTest(commands, drain_spares_present_connections_and_enable_undoes_it) {
    const struct scene scene = scene_start("");
    int held, fd;
    scene_hold_a(&scene, &held, 1);
    json_t *reply = control_ok(scene.daemon, "drain pair/%s", scene.a);
    cr_assert_eq(json_array_size(json_at(reply, "servers")), 1);
    cr_assert_str_eq(json_text_at(reply, "servers.0.state"), "draining");
    for (int i = 0; i < 6; i++)
        cr_assert_eq(scene_connect(&scene, &fd), 'b');
    expect_echo(held, "still here");
    close(held);
    expect_server_state(scene.daemon, scene.a, "drained");

    reply = control_ok(scene.daemon, "enable %s", scene.a);
    cr_assert_str_eq(json_text_at(reply, "servers.0.state"), "up");
    eventually(scene_connect(&scene, &fd) == 'a');
}

SystemTest(commands, a_server_is_named_by_pool_address_or_host) {
    const char *address = echo_server_start(LOOPBACK, "")->address;
    struct culvertd *proxy = culvertd_start_with(
        &(struct culvertd_options){.hosts = "127.0.0.1 db.test"},
        "listeners: {one: {listen: 0, to: 'db.test:%d'}, two: {listen: 0, to: '%s'}}",
        address_port(address), address);
    eventually(json_array_size(json_at(control(proxy, "enable %s", address), "servers")) == 2);
    for (const char *const *name = STRINGS("db.test", "DB.test", format("one/%s", address),
                                           format("db.test:%d", address_port(address)));
         *name; name++) {
        json_t *servers = json_at(control_ok(proxy, "drain %s", *name), "servers");
        cr_assert_eq(json_array_size(servers), 1, "%s", *name);
        cr_assert_str_eq(json_text_at(servers, "0.pool"), "one");
    }
    expect_turned_away(culvertd_address(proxy, "one"));
    expect_echo(client_connect(culvertd_address(proxy, "two")), "untouched");
    expect_contains(control_error(proxy, "drain 127.0.0"), "127.0.0");
    expect_contains(control_error(proxy, "enable three/%s", address), "three/");
}

/* A loaded machine can make a reset late but never early, so only earliness is judged. */
SystemTest(commands, drain_over_spreads_its_resets) {
    enum {
        COUNT = 8,
        OVER_SECONDS = 2
    };
    const struct scene scene = scene_start("");
    int fds[COUNT];
    scene_hold_a(&scene, fds, COUNT);
    const int other = scene_echo_from(&scene, "127.0.0.1");

    const double started = now_seconds();
    control_ok(scene.daemon, "drain %s --over %ds", scene.a, OVER_SECONDS);
    for (long closed = 0; closed < COUNT;) {
        eventually(stat_number(scene.daemon, "totals.closed.drained") > closed);
        closed = stat_number(scene.daemon, "totals.closed.drained");
        const double elapsed = now_seconds() - started;
        cr_assert_leq(closed, 1 + COUNT * elapsed / (0.75 * OVER_SECONDS), "%ld after %g s", closed,
                      elapsed);
    }
    for (size_t i = 0; i < COUNT; i++)
        expect_reset(fds[i]);
    expect_echo(other, "untouched");
    expect_server_state(scene.daemon, scene.a, "drained");
}

SystemTest(commands, drain_over_begins_before_its_end_and_enable_stops_it) {
    enum {
        COUNT = 100
    };
    const struct scene scene = scene_start("");
    int fds[COUNT];
    scene_hold_a(&scene, fds, COUNT);
    control_ok(scene.daemon, "drain %s --over 40s", scene.a);
    eventually(stat_number(scene.daemon, "totals.closed.drained") >= 2);
    control_ok(scene.daemon, "enable %s", scene.a);

    const size_t left = count_listed(&scene, "");
    cr_assert_gt(left, 0);
    pause_seconds(1.5);
    cr_assert_eq(count_listed(&scene, ""), left);
}

SystemTest(commands, drain_wait_replies_after_the_last_connection) {
    const struct scene scene = scene_start("");
    int fds[2];
    scene_hold_a(&scene, fds, 2);
    const char *request = format("drain %s --wait", scene.a);
    const int waiter = control_send(scene.daemon, request);
    half_close(waiter); /* as socat does */
    close(control_send(scene.daemon, request));
    expect_server_state(scene.daemon, scene.a, "draining");

    close(fds[0]);
    expect_stat(scene.daemon, "totals.active", 1);
    expect_silence(waiter, 0.5);
    close(fds[1]);
    cr_assert_str_eq(json_text_at(control_receive(waiter), "servers.0.state"), "drained");
    cr_assert_eq(json_number_at(control_ok(scene.daemon, "%s", request), "servers.0.active"), 0);
}

SystemTest(commands, block_refuses_new_connections_on_every_listener) {
    const struct scene scene = scene_start("");
    const int earlier = scene_echo_from(&scene, "127.0.0.1");
    control_ok(scene.daemon, "block 127.0.0.0/24");
    json_t *blocks = json_at(control_ok(scene.daemon, "block 127.0.0.0/24"), "blocks");
    cr_assert_eq(json_array_size(blocks), 1);
    cr_assert_str_eq(json_text_at(blocks, "0.source"), "127.0.0.0/24");
    cr_assert(json_is_null(json_at(blocks, "0.expires_seconds")));

    expect_turned_away(scene.echo);
    expect_turned_away(scene.front);
    expect_stat(scene.daemon, "totals.rejected.blocked", 2);
    cr_assert(is_served_from(&scene, "127.0.1.1"));
    expect_echo(earlier, "still here");

    expect_contains(control_error(scene.daemon, "unblock 127.0.0.1"), "127.0.0.1");
    blocks = json_at(control_ok(scene.daemon, "unblock 127.0.0.0/24"), "blocks");
    cr_assert_eq(json_array_size(blocks), 0);
    cr_assert(is_served_from(&scene, "127.0.0.1"));
}

SystemTest(commands, blocks_expire_one_by_one) {
    const struct scene scene = scene_start("");
    control_ok(scene.daemon, "block 127.0.0.2 --for 1h");
    control_ok(scene.daemon, "block 127.0.0.4 --for 500ms");
    control_ok(scene.daemon, "block 127.0.0.4"); /* the later word stands */
    const double started = now_seconds();
    control_ok(scene.daemon, "block --for=1s 127.0.0.3");
    eventually(is_served_from(&scene, "127.0.0.3"));
    cr_assert_geq(now_seconds() - started, 1);

    cr_assert_not(is_served_from(&scene, "127.0.0.2"));
    cr_assert_not(is_served_from(&scene, "127.0.0.4"));
    json_t *blocks = json_at(control_ok(scene.daemon, "blocks"), "blocks");
    cr_assert_eq(json_array_size(blocks), 2);
    const double left = MAX(json_number_value(json_at(blocks, "0.expires_seconds")),
                            json_number_value(json_at(blocks, "1.expires_seconds")));
    cr_assert(left > 3000 && left < 3600, "%g s left", left);
}

SystemTest(commands, block_and_filters_use_the_address_in_a_trusted_header) {
    struct culvertd *proxy =
        culvertd_start_proxy(echo_server_start(LOOPBACK, "")->address, "accept_proxy: [127.0.0.1]");
    const char *header = "PROXY TCP6 2001:db8::7 2001:db8::1 4000 443\r\n";
    const int first = client_connect(culvertd_address(proxy, "front"));
    send_text(first, header);
    expect_echo(first, "hello");

    control_ok(proxy, "block 2001:db8::/32");
    const int second = client_connect(culvertd_address(proxy, "front"));
    send_text(second, header);
    expect_reset(second);
    cr_assert_eq(json_number_at(control_ok(proxy, "kill client=127.0.0.1"), "killed"), 0);
    cr_assert_eq(json_number_at(control_ok(proxy, "kill client=2001:db8::7"), "killed"), 1);
}

SystemTest(commands, servers_tells_state_and_last_check) {
    const char *up = echo_server_start(LOOPBACK, "")->address, *down = reserve_address();
    struct culvertd *proxy = culvertd_start(
        "listeners: {front: {listen: 0, to: db}}\n"
        "pools: {db: {check: true, servers: [{address: '%s', weight: 3, max_connections: 9},"
        " {address: '%s', backup: true}]}}",
        up, down);
    expect_server_state(proxy, down, "down");
    expect_echo(client_connect(culvertd_address(proxy, "front")), "hello");

    json_t *servers = json_at(control_ok(proxy, "servers"), "servers");
    cr_assert_str_eq(json_text_at(servers, "0.state"), "up");
    cr_assert_eq(json_number_at(servers, "0.weight"), 3);
    cr_assert_eq(json_number_at(servers, "0.max_connections"), 9);
    cr_assert_eq(json_number_at(servers, "0.active"), 1);
    cr_assert_eq(json_number_at(servers, "0.connections"), 1);
    cr_assert(json_number_at(servers, "1.backup"));
    expect_contains(json_text_at(servers, "1.last_check"), "refused");
}

SystemTest(commands, log_level_takes_effect_at_once_and_lasts) {
    const struct scene scene = scene_start("");
    cr_assert_str_eq(json_text_at(control_ok(scene.daemon, "log-level error"), "level"), "error");
    control_ok(scene.daemon, "reload");
    control_ok(scene.daemon, "upgrade");
    control_ok(scene.daemon, "block 192.0.2.1");
    control_ok(scene.daemon, "log-level info");
    control_ok(scene.daemon, "block 192.0.2.2");
    culvertd_expect_log(scene.daemon, "192.0.2.2");
    cr_assert_eq(culvertd_log_count(scene.daemon, "192.0.2.1"), 0);
    expect_contains(control_error(scene.daemon, "log-level loud"), "debug");
}

SystemTest(commands, mistakes_get_an_error) {
    const struct scene scene = scene_start("");
    expect_contains(control_error(scene.daemon, "stast"), "did you mean \"stats\"?");
    expect_contains(control_error(scene.daemon, "top"), "culvertctl");
    expect_contains(control_error(scene.daemon, " "), "help");
}
