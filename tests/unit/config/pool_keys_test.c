/* The keys of pools, servers and checks: their spellings, their rules, and what they inherit. */
#include "unit/config/loading.h"
#include "unit/config/properties.h"

/* The first pool of a text, which must also survive being printed and loaded again. */
static const struct pool_config *pool_of(const char *text) {
    const struct config *config = loaded(text);
    const char *fault = round_trip_fault(config);
    cr_assert_null(fault, "%s: %s", fault, text);
    return config->pools;
}

Test(config_pools, servers_have_names_and_drain_marks) {
    const struct server_config *servers =
        pool_of(WITH_POOL("servers: [{address: 2, name: 'null', drain: true}, 3]"))->servers;
    cr_assert_str_eq(servers[0].name, "null");
    cr_assert(servers[0].drain && !servers[1].drain && !servers[1].name);
    expect_errors({WITH_POOL("servers: {address: 2, name: 5432}"), "reads as an address or a port"},
                  {WITH_POOL("servers: {address: 2, name: 10.0.0.1}"), "reads as an address"},
                  {WITH_POOL("servers: {address: 2, name: 'db:1'}"), "reads as an address"},
                  {WITH_POOL("servers: {address: 2, name: a/b}"), "one word"},
                  {WITH_POOL("servers: [{address: 2, name: a}, {address: 3, name: a}]"),
                   "name \"a\" is in this pool twice"});
}

Test(config_pools, srv_names_are_for_servers) {
    const struct server_config *servers =
        pool_of(WITH_POOL("servers: ['SRV:_pg._tcp.DB.internal', 'srv:5432']"))->servers;
    cr_assert(servers[0].address.kind == ENDPOINT_SRV && servers[1].address.kind == ENDPOINT_HOST);
    cr_assert_str_eq(servers[0].address.name, "_pg._tcp.db.internal");
    cr_assert_str_eq(servers[1].address.name, "srv");
    expect_errors({WITH_POOL("servers: 'srv:_pg._tcp.db:5432'"), "takes no port"},
                  {WITH_POOL("servers: 'srv:10.0.0.1'"), "the name of SRV records"},
                  {"listeners: {a: {listen: 'srv:_a._tcp.b', to: 2}}", "only for servers"},
                  {"metrics: srv:_a._tcp.b\n" ANY_LISTENER, "only for servers"});
}

Test(config_pools, a_pool_may_be_empty) {
    cr_assert_eq(pool_of(WITH_POOL("servers: []"))->server_count, 0);
}

Test(config_pools, failover_always_has_a_check) {
    const struct check_config *check = &pool_of(WITH_POOL("servers: 2, balance: failover"))->check;
    cr_assert(check->enabled && check->interval == 2 * SECOND);
    expect_errors(
        {WITH_POOL("servers: 2, balance: failover, check: false"), "needs a check"},
        {"defaults: {check: off}\n" WITH_POOL("servers: 2, balance: failover"), "needs a check"});
}

Test(config_pools, the_queue_timeout_is_auto_a_duration_or_off) {
    cr_assert_eq(loaded(ANY_LISTENER)->listeners->timeouts.queue, QUEUE_AUTO);
    cr_assert_eq(loaded(WITH_LISTENER("timeouts: {queue: off}"))->listeners->timeouts.queue, 0);
    cr_assert_eq(loaded(WITH_LISTENER("timeouts: {queue: 1m}"))->listeners->timeouts.queue, MINUTE);
}

Test(config_pools, a_protocol_alone_is_a_check) {
    const struct {
        const char *word;
        enum check_protocol protocol;
    } cases[] = {{"tcp", CHECK_TCP},
                 {"postgres", CHECK_POSTGRES},
                 {"PostgreSQL", CHECK_POSTGRES},
                 {"mysql", CHECK_MYSQL},
                 {"mariadb", CHECK_MYSQL},
                 {"redis", CHECK_REDIS},
                 {"valkey", CHECK_REDIS},
                 {"redis-primary", CHECK_REDIS_PRIMARY},
                 {"redis_primary", CHECK_REDIS_PRIMARY}};
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        const struct check_config *check =
            &pool_of(format(WITH_POOL("servers: 2, check: %s"), cases[i].word))->check;
        cr_expect(check->enabled && check->protocol == cases[i].protocol, "%s", cases[i].word);
    }
}

Test(config_pools, a_host_is_kept_as_a_host_header_spells_it) {
    const char *const cases[][2] = {{"a.test", "a.test"},
                                    {"a.test:8443", "a.test:8443"},
                                    {"10.0.0.1", "10.0.0.1"},
                                    {"::1", "[::1]"},
                                    {"[::1]:80", "[::1]:80"}};
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        cr_expect_str_eq(
            pool_of(format(WITH_CHECK("tls: on, host: '%s'"), cases[i][0]))->check.host,
            cases[i][1]);
    expect_errors({WITH_CHECK("http: /, host: 'https://a.test'"), "expected a host name"},
                  {WITH_CHECK("http: /, host: \"a\\r\\nX: 1\""), "expected a host name"},
                  {WITH_CHECK("http: /, host: 'unix:/a'"), "expected a host name"},
                  {WITH_CHECK("http: /, host: 'systemd:a'"), "expected a host name"},
                  {WITH_CHECK("http: /, host: 8080"), "expected a host name"},
                  {WITH_CHECK("http: /, host: ''"), "expected a host name"});
}

Test(config_pools, check_keys_that_contradict_each_other_are_refused) {
    expect_errors({WITH_CHECK("protocol: redis, send: a"), "\"send\" cannot be combined"},
                  {WITH_CHECK("protocol: mysql, http: /"), "\"http\" cannot be combined"},
                  {WITH_CHECK("protocol: redis, expect: a"), "\"expect\" cannot be combined"},
                  {WITH_CHECK("user: a"), "\"user\" is only used with a \"protocol\""},
                  {WITH_CHECK("http: /, password: a"), "\"password\" is only used"},
                  {WITH_CHECK("protocol: mysql, database: a"), "\"protocol: postgres\""},
                  {WITH_CHECK("protocol: postgress, user: a"), "expected tcp, postgres"},
                  {WITH_CHECK("status: 200"), "only used with \"http\""},
                  {WITH_CHECK("http: /, status: [200, 600]"), "from 100 to 599"},
                  {WITH_CHECK("host: a"), "\"http\" or \"tls: true\""});
}

Test(config_pools, a_password_is_in_no_error_or_diff) {
    cr_expect_null(
        strstr(refused(WITH_CHECK("protocol: redis, password: \"sesame\\n\"")), "sesame"));
    cr_expect_null(strstr(refused(WITH_CHECK("protocol: redis, password:sesame")), "sesame"));
    const char *text = WITH_CHECK("protocol: redis, password: sesame1");
    cleanup_buffer struct buffer lines = {0};
    cleanup_config struct config *before = config_parse("f", text, strlen(text), &lines);
    config_diff(before, loaded(WITH_CHECK("protocol: redis, password: sesame2")), &lines);
    cr_expect_str_eq(buffer_text(&lines), "pool a: check.password (hidden) -> (hidden)\n");
}

Test(config_pools, source_is_addresses_and_ranges_or_client) {
    cr_assert(
        pool_of(WITH_POOL("servers: [2, '[::1]:2'], source: client"))->source.ranges->is_client);
    cr_assert_eq(
        pool_of(WITH_POOL("servers: [2, '[::1]:2'], source: [127.0.0.0/8, '::1']"))->source.count,
        2);
    expect_errors({WITH_POOL("servers: 2, source: [client, 127.0.0.2]"), "cannot be combined"},
                  {WITH_POOL("servers: 2, source: [127.0.0.2, 127.0.0.0/8]"), "overlaps 127.0.0.2"},
                  {WITH_POOL("servers: 2, source: 0.0.0.0/0"), "write client"},
                  {WITH_POOL("servers: 2, source: transparent"), "or client"},
                  {WITH_POOL("servers: '[::1]:2', source: 127.0.0.0/8"), "which is IPv4"});
}

Test(config_defaults, pool_keys_reach_pools_in_every_form) {
    const struct config *config =
        loaded("defaults: {retries: 7, check: redis, keepalive: 1s}\n"
               "listeners: {a: {listen: 1, to: 2, routes: {x: [3, 4], y: {servers: 5}, z: p}},"
               "            e: {listen: 9, mode: echo}}\n"
               "pools: {p: [6], q: 7, r: {servers: 8}, s: []}");
    cr_assert_eq(config->pool_count, 7);
    for (const struct pool_config *pool = config->pools; pool < config->pools + 7; pool++)
        cr_expect(pool->retries == 7 && pool->check.protocol == CHECK_REDIS, "%s", pool->name);
    cr_assert_eq(config->listeners->keepalive, SECOND);
}

Test(config_defaults, pool_keys_reach_included_files_and_flags, .init = enter_scratch,
     .fini = scratch_remove) {
    file_write("main.yaml", "defaults: {slow_start: 3s}\ninclude: more.yaml\n");
    file_write("more.yaml", "pools: {p: [6]}\n");
    const struct config *config = loaded_flags("-c", "main.yaml", "--listen", "1", "--to", "2");
    cr_assert_eq(config->pool_count, 2);
    cr_assert(config->pools[0].slow_start == 3 * SECOND &&
              config->pools[1].slow_start == 3 * SECOND);
}

Test(config_defaults, mistakes_in_pool_keys_are_reported_once) {
    expect_errors({"defaults: {balanse: failover}\n" ANY_LISTENER, "did you mean \"balance\"?"},
                  {"defaults: {servers: [2]}\n" ANY_LISTENER, "unknown key \"servers\""},
                  {"defaults: {retries: 99}\n" ANY_LISTENER, "f:1:21: retries"},
                  {"defaults: {check: {fall: 1}}\n" WITH_POOL("servers: 2, check: "), "ambiguous"});
}

Test(config_defaults, a_check_inherits_what_fits_its_kind) {
    /* The default, the pool's own, and the check that they come to. */
    const char *const cases[][3] = {
        {"{fall: 1}", "postgres", "{fall: 1, protocol: postgres}"},
        {"postgres", "{fall: 1}", "{fall: 1, protocol: postgres}"},
        {"postgres", "true", "postgres"},
        {"postgres", "false", "false"},
        {"postgres", "tcp", "true"},
        {"false", "redis", "redis"},
        {"{protocol: redis, password: a}", "redis-primary",
         "{protocol: redis-primary, password: a}"},
        {"{protocol: postgres, user: a, password: b, database: c}", "mysql", "mysql"},
        {"{protocol: postgres, user: a, rise: 9}", "{http: /}", "{http: /, rise: 9}"},
        {"{protocol: redis, password: a}", "{expect: b}", "{expect: b}"},
        {"{user: a, database: b}", "mysql", "{protocol: mysql, user: a}"},
        {"{http: /, status: 200, host: a, expect: b}", "redis", "redis"},
        {"{http: /, status: 200, host: a, expect: b}", "{send: c}", "{send: c}"},
        {"{http: /, status: 200, host: a}", "{http: /b}", "{http: /b, status: 200, host: a}"},
        {"{http: /, host: a, tls: true}", "redis", "{protocol: redis, host: a, tls: true}"},
        {"{send: a, expect: b}", "{http: /}", "{http: /}"},
        {"{tls: true, ca: /a, host: b}", "{tls: false}", "true"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        const char *own = format(WITH_POOL("servers: 2, check: %s"), cases[i][1]);
        const char *expected =
            format("%s", printed(loaded(format(WITH_POOL("servers: 2, check: %s"), cases[i][2]))));
        cr_expect_str_eq(printed(loaded(format("defaults: {check: %s}\n%s", cases[i][0], own))),
                         expected, "%s under %s", cases[i][1], cases[i][0]);
        cr_expect_str_eq(
            printed(loaded(format("defaults: {to: {check: %s}}\n%s", cases[i][0], own))), expected,
            "%s under to: %s", cases[i][1], cases[i][0]);
    }
}
