/* The settings for TLS, and routes in all their spellings. */
#include "config/part.h"
#include "unit/config/loading.h"

#define WITH_TLS(keys) WITH_LISTENER("tls: {certificate: /a.pem, " keys "}")
#define WITH_POOL_TLS(keys) WITH_POOL("servers: 2, tls: {" keys "}")
#define WITH_ROUTE(route) WITH_LISTENER("routes: {a.test: " route "}")

Test(config_tls, fields) {
    const struct config *config = loaded_flags("-c", EVERY_KEY_FILE);
    const struct listener_tls_config *tls = &config->listeners[2].tls;
    cr_assert(!config->listeners[1].tls.enabled && config->listeners[1].offload);
    cr_assert(tls->enabled && tls->min_version == MIN_VERSION_1_3);
    cr_assert(tls->certificate_count == 2 && tls->key_count == 1 && tls->alpn_count == 2);
    cr_assert_str_eq(tls->certificate[1], "/b/*.pem");
    cr_assert_str_eq(tls->client_ca, "/clients.pem");
    cr_assert(config->pools->tls.enabled && !config->pools->tls.verify);
    cr_assert_str_eq(config->pools->tls.server_name, "db.example");
    cr_assert(loaded(WITH_POOL("servers: 2, tls: true"))->pools->tls.verify);
}

Test(config_tls, contradictions_are_errors) {
    expect_errors(
        {WITH_LISTENER("tls: true"), "needs a certificate"},
        {WITH_LISTENER("tls: {key: /a.key}"), "needs a certificate"},
        {WITH_LISTENER("tls: /a.pem"), "as in {certificate: FILE}"},
        {WITH_LISTENER("tls: "), "tls is empty"}, {WITH_TLS("client_ca: "), "client_ca is empty"},
        {WITH_TLS("key: [/1, /2]"), "one for each"},
        {WITH_TLS("min_version: 1.1"), "expected 1.2 or 1.3"},
        {WITH_TLS("alpn: 'h2,http/1.1'"), "as in [h2, http/1.1]"},
        {WITH_TLS("alpn: [a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q]"), "at most 16"},
        {WITH_POOL_TLS("key: /a.key"), "only used with \"certificate\""},
        {WITH_POOL_TLS("ca: /a.pem, verify: false"), "accepts any certificate"},
        {WITH_POOL_TLS("server_name: 'a.test:443'"), "with no port"},
        {WITH_POOL_TLS("server_name: '*.test'"), "wildcard"},
        {"listeners: {a: {listen: 1, mode: echo, protocol: http}}", "takes no \"protocol\""});
}

Test(config_tls, a_pasted_key_stays_out_of_errors) {
    const char *errors = refused(WITH_TLS("key: \"-----BEGIN PRIVATE KEY-----\\nSECRET\\n\""));
    cr_assert(strstr(errors, "PEM") && !strstr(errors, "SECRET"), "%s", errors);
}

Test(config_tls, checks_follow_their_pool_unless_they_say_otherwise) {
    cr_expect(loaded(WITH_POOL("servers: 2, tls: true, check: true"))->pools->check.tls);
    cr_expect(loaded(WITH_POOL("servers: 2, tls: true, check: {host: a}"))->pools->check.tls);
    cr_expect(loaded(WITH_POOL("servers: 2, tls: true, balance: failover"))->pools->check.tls);
    cr_expect_not(loaded(WITH_POOL("servers: 2, tls: true, check: {tls: no}"))->pools->check.tls);
    cr_expect_not(loaded(WITH_POOL("servers: 2, tls: false, check: true"))->pools->check.tls);
}

Test(config_tls, defaults_go_to_listeners_or_to_pools) {
    const struct config *config = loaded(
        "defaults: {tls: {certificate: /a.pem, key: /a.key, min_version: 1.3}}\n"
        "listeners: {a: {listen: 1, to: 9}, b: {listen: 2, to: 9, tls: false},\n"
        "  c: {listen: 3, to: 9, tls: {certificate: /c.pem}}, d: {listen: 4, to: 9, tls: true}}");
    const struct listener_config *each = config->listeners;
    cr_assert(each[0].tls.key_count == 1 && !each[1].tls.enabled && each[3].tls.key_count == 1);
    cr_assert(each[2].tls.key_count == 0 && each[2].tls.min_version == MIN_VERSION_1_3);
    cr_assert_not(config->pools->tls.enabled);

    config = loaded("defaults: {tls: {ca: /ca.pem}}\npools: {p: {servers: 3, tls: {verify: "
                    "no}}}\n" ANY_LISTENER);
    cr_assert(!config->listeners->tls.enabled && !config->pools->tls.ca);
    cr_assert_str_eq(config->listeners->to->tls.ca, "/ca.pem");
    cr_assert(loaded("defaults: {tls: true}\n" ANY_LISTENER)->pools->tls.enabled);
}

Test(config_tls, flags) {
    const struct config *config = loaded_flags("--echo", "1", "--listen", "2", "--to", "3",
                                               "--certificate", "/a.pem", "--key", "/a.key");
    for (size_t i = 0; i < 2; i++) {
        cr_assert_str_eq(config->listeners[i].tls.certificate[0], "/a.pem");
        cr_assert_str_eq(config->listeners[i].tls.key[0], "/a.key");
    }
    cr_assert(strstr(refused_flags("--certificate", "/a.pem"), "is for --listen and --echo"));
    cr_assert(strstr(refused_flags("--echo", "1", "--key", "/a.key"), "needs --certificate"));
}

static const struct name_routes *routes_of(const char *text) {
    return loaded(text)->listeners->routes;
}

Test(config_routes, a_list_is_of_servers_unless_it_has_a_route) {
    const struct name_routes *routes = routes_of(WITH_ROUTE("[3, {address: 4, weight: 2}]"));
    cr_assert(routes->count == 1 && routes->items->to->server_count == 2);
    routes = routes_of(WITH_ROUTE("{to: [3, 4], passthrough: true}"));
    cr_assert(routes->count == 1 && routes->items->to->server_count == 2 &&
              routes->items->passthrough);
    routes = routes_of(WITH_ROUTE("[{to: 3, alpn: h2}, 4]"));
    cr_assert(routes->count == 2 && routes->items[0].alpn_count == 1);
    cr_assert_str_eq(routes->items[0].to->name, "a:a.test:1");
    cr_assert_str_eq(routes->items[1].to->name, "a:a.test");
}

Test(config_routes, contradictions_are_errors) {
    expect_errors(
        {WITH_ROUTE("{alpn: h2}"), "this route needs the key \"to\""},
        {WITH_ROUTE("{to: 3, passthru: true}"), "passthrough"},
        {WITH_ROUTE("[{to: 3}, {to: 4, alpn: h2}]"), "must be the last"},
        {WITH_ROUTE("[{to: 3, alpn: h2}, {to: 4, alpn: h2}]"), "twice"},
        {WITH_ROUTE("{to: {servers: 3, tls: true}, passthrough: true}"), "\"tls\" of its own"},
        {WITH_LISTENER("protocol: postgres, routes: {a: {servers: 3, tls: true}}"), "of its own"},
        {WITH_LISTENER("protocol: http, routes: {a: {to: 3, alpn: h2}}"), "\"alpn\" is about TLS"});
}

Test(config_routes, a_route_replaces_a_default_of_another_form) {
    const struct name_routes *routes =
        routes_of("defaults: {routes: {a.test: {servers: 3, retries: 7}}}\n" WITH_ROUTE("{to: 4}"));
    cr_assert(routes->items->to->servers->address.port == 4 && routes->items->to->retries == 2);
}

Test(config_routes, a_copy_and_a_reload_see_every_key) {
    static const char text[] = WITH_ROUTE("[{to: 3, alpn: [h2, h3], passthrough: true}, 4]");
    struct config_part *part = config_part_copy(PART_LISTENER, loaded(text)->listeners);
    const struct route_config *copy = part->listener->routes->items;
    cr_assert(part->listener->routes->count == 2 && copy->passthrough && !copy[1].passthrough);
    cr_assert_str_eq(copy->alpn[1], "h3");
    config_part_put(part);

    cleanup_config struct config *after = config_parse("f", text, strlen(text), NULL);
    cleanup_buffer struct buffer changes = {0};
    config_diff(loaded(WITH_ROUTE("4")), after, &changes);
    cr_assert_str_eq(
        changes.data,
        "listener a: route a.test a:a.test -> a:a.test:1 for h2 or h3 (passthrough), a:a.test\n"
        "pool a:a.test:1: added\n");
}
