/* What a handshake agrees on, and which peers are trusted, in both roles. */

#include "support/handshakes.h"
#include "support/harness.h"

#define HOUR_SECONDS 3600

static const int versions[] = {TLS1_2_VERSION, TLS1_3_VERSION};

SystemTest(certificate_choice, by_exact_name_then_wildcard_then_the_first) {
    certificate_issue("1-first", .names = "DNS:first.test");
    certificate_issue("2-wild", .names = "DNS:*.a.test");
    certificate_issue("3-exact", .names = "DNS:other.test,DNS:DB.a.test");
    certificate_issue("4-early", .names = "DNS:db.a.test", .starts_in = HOUR_SECONDS,
                      .expires_in = 999 * HOUR_SECONDS);
    certificate_issue("5-short", .names = "DNS:db.a.test", .expires_in = HOUR_SECONDS);
    file_write(scratch_path("6-key.pem"), "%s", certificate_issue("common.test")->key);
    const struct culvertd *daemon = tls_echo_start("certificate: '*.pem'");
    const char *const cases[][2] = {{"db.a.test", "3-exact"}, {"Db.A.test.", "3-exact"},
                                    {"x.a.test", "2-wild"},   {"x.y.a.test", "1-first"},
                                    {"a.test", "1-first"},    {NULL, "1-first"},
                                    {"5-short", "1-first"},   {"common.test", "common.test"}};
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        cr_expect_str_eq(greet(daemon, .name = cases[i][0]).subject, cases[i][1]);
}

SystemTest(certificate_choice, by_the_key_types_that_the_client_takes) {
    certificate_issue("1-rsa", .names = "DNS:a.test", .key_type = "RSA");
    certificate_issue("2-ecdsa", .names = "DNS:a.test");
    certificate_issue("3-ed", .names = "DNS:b.test", .key_type = "ED25519");
    const struct culvertd *daemon = tls_echo_start("certificate: '*.pem'");
    for (const int *version = versions; version < versions + ARRAY_SIZE(versions); version++) {
        cr_expect_str_eq(greet(daemon, .name = "a.test", .version = *version).subject, "2-ecdsa");
        cr_expect_str_eq(greet(daemon, .version = *version).subject, "2-ecdsa");
        cr_expect_str_eq(greet(daemon, .version = *version, .signatures = "RSA-PSS+SHA256").subject,
                         "1-rsa");
        cr_expect_str_eq(greet(daemon, .name = "b.test", .version = *version).subject, "3-ed");
    }
}

SystemTest(certificate_choice, only_ecdhe_with_aead_whatever_the_system_allows) {
    const char *lax = file_write(scratch_path("openssl.cnf"),
                                 "openssl_conf=a\n[a]\nssl_conf=b\n[b]\nsystem_default=c\n[c]\n"
                                 "MinProtocol=TLSv1\nCipherString=ALL@SECLEVEL=0\n");
    const char *path = certificate_issue("a", .key_type = "RSA")->path;
    const struct culvertd *daemon = culvertd_start_with(
        &(struct culvertd_options){.process.environment = STRINGS(format("OPENSSL_CONF=%s", lax))},
        "%s", tls_echo_yaml("certificate: %s", path));
    expect_contains(greet(daemon, .version = TLS1_1_VERSION).error, "protocol version");
    expect_contains(
        greet(daemon, .version = TLS1_2_VERSION, .ciphers = "ALL:!ECDHE:ECDHE+AES:!AESGCM").error,
        "handshake failure");
    cr_expect_not(greet(daemon, .version = TLS1_2_VERSION, .ciphers = "ALL:!ECDHE").is_served);
    cr_expect_not(greet(daemon, .version = TLS1_2_VERSION, .ciphers = "ECDHE+SHA1").is_served);
    cr_expect(greet(daemon, .version = TLS1_2_VERSION, .ciphers = "ECDHE+CHACHA20").is_served);
    cr_expect_eq(SSL_SESSION_get_max_early_data(greet(daemon).session), 0);

    culvertd_reload(daemon, "%s", tls_echo_yaml("certificate: %s, min_version: '1.3'", path));
    expect_contains(greet(daemon, .version = TLS1_2_VERSION).error, "protocol version");
    cr_expect(greet(daemon).is_served);
}

SystemTest(certificate_choice, alpn_goes_by_the_listeners_order) {
    const char *path = certificate_issue("a")->path;
    const struct culvertd *daemon = tls_echo_start("certificate: %s, alpn: [h2, mqtt]", path);
    cr_expect_str_eq(greet(daemon, .alpn = "\4mqtt\2h2").alpn, "h2");
    cr_expect_str_eq(greet(daemon, .alpn = "\3h2c\4mqtt").alpn, "mqtt");
    expect_contains(greet(daemon, .alpn = "\3h2c").error, "no application protocol");
    cr_expect(greet(daemon).is_served);
    culvertd_reload(daemon, "%s", tls_echo_yaml("certificate: %s", path));
    const struct greeted ignored = greet(daemon, .alpn = "\2h2");
    cr_expect(ignored.is_served && !ignored.alpn[0]);
}

struct bad_peer {
    const struct test_certificate *certificate;
    const char *cause;
};

/* Each has one fault as a peer for `purpose`. The list ends with a NULL certificate. */
static const struct bad_peer *bad_peers(const struct test_certificate *ca, const char *purpose) {
    const char *name = "DNS:db.test";
    const char *other = strcmp(purpose, "serverAuth") == 0 ? "clientAuth" : "serverAuth";
    const struct test_certificate *no_ca = certificate_issue("no-ca", .issuer = ca);
    const struct test_certificate *old_ca = authority_make("old", ca, .expires_in = -HOUR_SECONDS);
    const struct test_certificate *namesake = authority_make(ca->name);
    file_write(ca->path, "%s", ca->chain);
    const struct bad_peer peers[] = {
        {certificate_issue("expired", ca, name, .expires_in = -HOUR_SECONDS), "has expired"},
        {certificate_issue("early", ca, name, .starts_in = HOUR_SECONDS), "not yet valid"},
        {certificate_issue("purpose", ca, name, other), "purpose"},
        {certificate_issue("stranger", authority_make("other"), name), "local issuer"},
        {certificate_issue("self", NULL, name), "self-signed"},
        {certificate_issue("forged", namesake, name), "local issuer"},
        {certificate_issue("below-leaf", no_ca, name), "invalid CA"},
        {certificate_issue("below-old", old_ca, name), "has expired"},
        {0}};
    return memcpy(allocate(sizeof peers), peers, sizeof peers);
}

SystemTest(certificate_choice, a_listener_refuses_bad_clients) {
    const struct test_certificate *ca = authority_make("ca");
    const struct test_certificate *good =
        certificate_issue("good", authority_make("middle", ca), .purpose = "clientAuth");
    const struct bad_peer *bad = bad_peers(ca, "clientAuth");
    const struct culvertd *daemon =
        tls_echo_start("certificate: %s, client_ca: %s", certificate_issue("a")->path, ca->path);
    for (const int *version = versions; version < versions + ARRAY_SIZE(versions); version++) {
        cr_expect(greet(daemon, .version = *version, .certificate = good).is_served);
        cr_expect_not(greet(daemon, .version = *version).is_served);
        for (const struct bad_peer *peer = bad; peer->certificate; peer++)
            cr_expect_not(
                greet(daemon, .version = *version, .certificate = peer->certificate).is_served,
                "%s", peer->certificate->name);
    }
}

static const char *pool_yaml(const struct culvertd *server, const char *tls, const char *keys) {
    return format("listeners: {front: {listen: 0, to: {servers: ['%s'], retries: 0, tls: %s, %s}}}",
                  culvertd_address(server, "front"), tls, keys);
}

SystemTest(certificate_choice, a_pool_and_its_checks_refuse_bad_servers) {
    const struct test_certificate *ca = authority_make("ca");
    const char *tls = "{ca: ca.pem, server_name: db.test}";
    const char *good = certificate_issue("good", ca, "DNS:db.test", "serverAuth")->path;
    const struct bad_peer *bad = bad_peers(ca, "serverAuth");
    const struct culvertd *server = tls_echo_start("certificate: %s", good);
    const struct culvertd *plain = culvertd_start("%s", pool_yaml(server, tls, ""));
    const struct culvertd *checked = culvertd_start(
        "%s", pool_yaml(server, tls, "check: {interval: 100ms, timeout: 60s, rise: 1, fall: 1}"));
    expect_echo(client_connect(culvertd_address(checked, "front")), "trusted");
    for (const struct bad_peer *peer = bad; peer->certificate; peer++) {
        culvertd_reload(server, "%s", tls_echo_yaml("certificate: %s", peer->certificate->path));
        expect_turned_away(culvertd_address(plain, "front"));
        expect_stat(plain, "servers.0.failures", peer - bad + 1);
        eventually_or(strstr(stat_text(checked, "servers.0.last_check"), peer->cause), "%s: %s",
                      peer->certificate->name, stat_text(checked, "servers.0.last_check"));
    }
    culvertd_reload(plain, "%s", pool_yaml(server, "{verify: false}", ""));
    expect_echo(client_connect(culvertd_address(plain, "front")), "whoever it is");
}

SystemTest(certificate_choice,
           a_server_must_have_its_name_as_written_from_the_systems_authorities) {
    const struct test_certificate *ca = authority_make("ca");
    const struct culvertd *server =
        tls_echo_start("certificate: [%s, %s]", certificate_issue("a", ca, "DNS:a.test")->path,
                       certificate_issue("b", ca, "DNS:b.test")->path);
    const int port = address_port(culvertd_address(server, "front"));
    const struct culvertd_options options = {.hosts = "127.0.0.1 b.test c.test\n",
                                             .process.environment =
                                                 STRINGS(format("SSL_CERT_FILE=%s", ca->path))};
    const struct culvertd *daemon =
        culvertd_start_with(&options,
                            "listeners:\n"
                            "  right: {listen: 0, to: {servers: ['b.test:%d'], tls: true}}\n"
                            "  wrong: {listen: 0, to: {servers: ['c.test:%d'], tls: true}}\n"
                            "  address: {listen: 0, to: {servers: ['127.0.0.1:%d'], tls: true}}",
                            port, port, port);
    expect_echo(client_connect(culvertd_address(daemon, "right")), "hello");
    expect_turned_away(culvertd_address(daemon, "wrong"));
    expect_turned_away(culvertd_address(daemon, "address"));
    culvertd_expect_log(daemon, "is not for c.test");
}

SystemTest(certificate_choice, a_pool_and_its_checks_show_their_certificate) {
    const struct test_certificate *ca = authority_make("ca");
    certificate_issue("client", authority_make("middle", ca), .purpose = "clientAuth");
    const struct culvertd *server = tls_echo_start(
        "certificate: %s, client_ca: ca.pem", certificate_issue("a", ca, "IP:127.0.0.1")->path);
    const struct culvertd *daemon =
        culvertd_start("%s", pool_yaml(server, "{ca: ca.pem, certificate: client.pem}",
                                       "check: {send: x, expect: x, timeout: 60s}"));
    expect_echo(client_connect(culvertd_address(daemon, "front")), "hello");
}
