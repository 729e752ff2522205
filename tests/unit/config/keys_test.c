/* Each key reaches its field, with its default where it is left out. */
#include "unit/config/loading.h"

static const struct config *every_key(void) {
    return loaded_flags("-c", EVERY_KEY_FILE);
}

Test(config_keys, defaults) {
    cr_assert_str_eq(
        printed(loaded(WITH_CHECK(""))),
        "threads:\n  boss: 1\n  workers: auto\n"
        "max_connections: auto\n"
        "reload: manual\n"
        "log:\n  level: info\n  format: text\n  access: off\n"
        "shutdown:\n  delay: off\n  quiet_period: off\n  timeout: 15s\n"
        "tuning:\n  io_ratio: 50\n  reads_per_turn: 16\n  max_pending_tasks: 65536\n"
        "  rebalance_interval: 250ms\n"
        "  io_uring: auto\n  splice: auto\n  offload_connections: 65536\n"
        "listeners:\n  a:\n    listen:\n      - 1\n    freebind: false\n"
        "    mode: proxy\n    protocol: tls\n"
        "    to:\n      servers:\n"
        "        - {address: \"127.0.0.1:2\", weight: 1, backup: false, drain: false}\n"
        "      balance: round_robin\n      slow_start: off\n"
        "      retries: 2\n      resolve_interval: 10s\n"
        "      send_proxy: off\n      on_down: keep\n"
        "      check:\n        protocol: tcp\n"
        "        interval: 2s\n        timeout: 2s\n        fall: 3\n"
        "        rise: 2\n        tls: false\n"
        "    timeouts:\n      connect: 5s\n      queue: auto\n"
        "      handshake: 5s\n      idle: 1h\n"
        "      read_idle: off\n      write_idle: off\n      half_closed: 1h\n"
        "    on_idle: close\n    keepalive: 1m\n    offload: false\n"
        "pools: {}\n");
}

Test(config_keys, daemon_fields) {
    const struct config *config = every_key();
    cr_assert(config->threads.boss == 2 && config->threads.workers == 3);
    cr_assert_eq(config->max_connections, 900);
    cr_assert_str_eq(config->control, "/run/c.sock");
    cr_assert(config->metrics.kind == ENDPOINT_ANY && config->metrics.port == 9390);
    cr_assert(config->log.level == LEVEL_DEBUG && config->log.format == FORMAT_JSON);
    cr_assert_str_eq(config->log.access, "/var/log/access.log");
    cr_assert_arr_eq(&config->shutdown, (&(struct shutdown_config){SECOND, 2 * SECOND, 3 * SECOND}),
                     sizeof config->shutdown);
    cr_assert_arr_eq(&config->tuning,
                     (&(struct tuning_config){70, 4, 99, FEATURE_ON, FEATURE_OFF, 77, SECOND}),
                     sizeof config->tuning);
}

Test(config_keys, listener_fields) {
    const struct config *config = every_key();
    const struct listener_config *echo = &config->listeners[0], *db = &config->listeners[1];
    const struct timeouts_config timeouts = {4 * SECOND, 5 * SECOND,  6 * SECOND, 8 * MINUTE,
                                             9 * MINUTE, 10 * MINUTE, 90 * MINUTE};
    cr_assert(echo->mode == MODE_ECHO && !echo->to && !echo->allow.is_set);
    cr_assert(db->mode == MODE_PROXY && db->on_idle == ON_IDLE_LOG && db->keepalive == 7 * SECOND);
    cr_assert_eq(db->listen_count, 3);
    cr_assert_str_eq(spelled(&db->listen[1].address), "unix:/run/db.sock");
    cr_assert_str_eq(db->listen[1].origin.file, EVERY_KEY_FILE);
    cr_assert(db->listen[1].origin.line == 16 && db->listen[1].origin.column == 28);
    cr_assert_arr_eq(&db->timeouts, &timeouts, sizeof timeouts);
    cr_assert(db->allow.count == 2 && db->deny.count == 2 && db->accept_proxy.count == 1);
    cr_assert_arr_eq(&db->limits, (&(struct limits_config){50, 5, 500, 10 * MIB}),
                     sizeof db->limits);
}

Test(config_keys, pool_fields) {
    const struct pool_config *pool = &every_key()->pools[0];
    const struct server_config *server = &pool->servers[1];
    const struct check_config *check = &pool->check;
    cr_assert(pool->server_count == 2 && pool->servers[0].address.kind == ENDPOINT_HOST);
    cr_assert(server->weight == 2 && server->max_connections == 200 && server->backup);
    cr_assert(pool->balance == BALANCE_SOURCE_HASH && pool->retries == 5);
    cr_assert(pool->resolve_interval == 11 * SECOND && pool->send_proxy == SEND_PROXY_V2);
    cr_assert_eq(pool->source.count, 2);
    cr_assert_str_eq(cidr_format(&pool->source.ranges[1].cidr, (char[ADDRESS_TEXT_MAX]){0}),
                     "fd00::/64");
    cr_assert_eq(pool->on_down, ON_DOWN_CLOSE);
    cr_assert(check->enabled && check->interval == 12 * SECOND && check->timeout == 13 * SECOND);
    cr_assert(check->fall == 6 && check->rise == 7 && check->port == 8008 && check->tls);
    cr_assert_str_eq(check->http, "/up");
    cr_assert_str_eq(check->ca, "/ca.pem");
}

Test(config_keys, targets_become_pools) {
    const struct config *config = every_key();
    const struct listener_config *tls = &config->listeners[2];
    cr_assert_eq(config->pool_count, 6);
    cr_assert(config->listeners[1].to == config->pools &&
              tls->routes[0].items->to == config->pools);
    cr_assert(tls->to == &config->pools[1] && tls->routes[1].items->to == &config->pools[2]);
    cr_assert_str_eq(tls->to->name, "tls");
    cr_assert_str_eq(tls->routes[1].items->to->name, "tls:*.example.com");
    cr_assert_str_eq(spelled(&tls->routes[1].items->to->servers[1].address), "127.0.0.1:8443");
}

Test(config_keys, send_and_expect_hold_any_bytes) {
    const struct check_config *check = &every_key()->pools[1].check;
    cr_assert(check->send.length == 3 && memcmp(check->send.data, "\0\xff\n", 3) == 0);
    cr_assert(check->expect.length == 5 && memcmp(check->expect.data, "\0ok\r\n", 5) == 0);
    const struct config *accented = loaded(WITH_CHECK("expect: 'caf\xc3\xa9'"));
    cr_assert_str_eq(loaded(printed(accented))->pools->check.expect.data, "caf\xc3\xa9");
}

Test(config_keys, half_closed_follows_idle_unless_set) {
    cr_assert_eq(loaded(WITH_LISTENER("timeouts: {idle: 3s}"))->listeners->timeouts.half_closed,
                 3 * SECOND);
    cr_assert_eq(
        loaded(WITH_LISTENER("timeouts: {half_closed: 0}"))->listeners->timeouts.half_closed, 0);
}

Test(config_keys, switches) {
    cr_assert(loaded(WITH_POOL("servers: 2, check: true"))->pools->check.enabled);
    cr_assert_not(loaded(WITH_POOL("servers: 2, check: false"))->pools->check.enabled);
    cr_assert_not(loaded(WITH_POOL("servers: 2"))->pools->check.enabled);
    const struct cidr_list *allow = &loaded(WITH_LISTENER("allow: []"))->listeners->allow;
    cr_assert(allow->is_set && allow->count == 0);
    cr_assert_not(loaded(WITH_LISTENER("deny: , limits: , timeouts: "))->listeners->deny.is_set);
}

Test(config_keys, route_names_are_normalised) {
    cr_assert_str_eq(loaded(WITH_LISTENER("routes: {X-Ray.Example.: 3}"))->listeners->routes->name,
                     "x-ray.example");
}

Test(config_keys, a_pool_may_share_the_name_of_a_listener_that_names_it) {
    const struct config *config = loaded("listeners: {db: {listen: 1, to: db}}\npools: {db: [2]}");
    cr_assert(config->pool_count == 1 && config->listeners->to == config->pools);
}

Test(config_keys, addresses_that_can_stand_together) {
    cr_assert_eq(loaded("metrics: 0\nlisteners: {a: {mode: echo, listen: "
                        "['[::]:80', '0.0.0.0:80', 0, 0, ':0', 81, '127.0.0.2:81', '[::]:81']}}")
                     ->listeners->listen_count,
                 8);
}

Test(config_defaults, maps_merge_lists_replace_and_deny_adds_up) {
    const struct listener_config *listener =
        loaded("defaults: {timeouts: {idle: 1s, connect: 2s}, allow: [10.0.0.0/8, 11.0.0.0/8],"
               "  deny: [12.0.0.0/8], limits: {connections: 4}}\n" WITH_LISTENER(
                   "timeouts: {connect: 3s}, allow: [13.0.0.0/8], deny: 14.0.0.0/8, limits: "))
            ->listeners;
    cr_assert(listener->timeouts.idle == SECOND && listener->timeouts.connect == 3 * SECOND);
    cr_assert(listener->allow.count == 1 && listener->allow.items[0].network.bytes[12] == 13);
    cr_assert_eq(listener->deny.count, 2);
    cr_assert_eq(listener->limits.connections, 4);
}

Test(config_defaults, pools_and_routes_merge_too_but_not_into_echo) {
    const struct config *config =
        loaded("defaults: {to: {retries: 7}, routes: {x: 5, y: 6}}\n"
               "listeners: {a: {listen: 1, to: {servers: 2}, routes: {y: 7}},"
               "            b: {listen: 3, mode: Echo}}");
    const struct listener_config *a = &config->listeners[0], *b = &config->listeners[1];
    cr_assert(a->to->retries == 7 && a->route_count == 2);
    cr_assert_eq(a->routes[0].items->to->servers->address.port, 7);
    cr_assert(!b->to && b->route_count == 0);
}

Test(config_defaults, a_mistake_is_reported_once_even_if_nobody_inherits_it) {
    expect_errors(
        {"defaults: {keepalive: 5}\n" WITH_LISTENER("keepalive: 1s"), "f:1:23: keepalive"},
        {"defaults: {mode: echo, on_idel: log}\n"
         "listeners: {a: {listen: 1}, b: {listen: 2}}",
         "f:1:24: unknown key"},
        {"defaults: [1]\n" ANY_LISTENER, "f:1:11: defaults: expected"});
}
