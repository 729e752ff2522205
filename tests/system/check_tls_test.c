/* Which certificates a check accepts, with curl as the judge, and which name it asks for. */
#include "support/checks.h"
#include "support/harness.h"
#include "support/programs.h"

static const char *issue(const char *name, const char *issuer, const char *extension) {
    const char *path = scratch_path(format("%s.pem", name));
    run_ok("openssl req -config /dev/null -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes "
           "-days 2 -subj '/CN=%s' -addext '%s' %s -keyout - > '%s'",
           name, extension, issuer ? format("-CA %s -CAkey %s", issuer, issuer) : "", path);
    return path;
}

static void expect_as_curl(const struct program *server, const char *host, const char *ca,
                           bool is_accepted) {
    const struct outcome curl = run("curl -qsS --noproxy '*' --cacert '%s' "
                                    "--connect-to ::127.0.0.1: https://%s:%d/",
                                    ca, host, server->port);
    cr_assert_eq(curl.status == 0, is_accepted, "curl, for %s: %s", host, curl.errors);
    const char *result =
        check_once(format("%s:%d", host, server->port), "", format("tls: true, ca: '%s'", ca));
    expect_contains(format("%s is %s", host, result), is_accepted ? "is up: " : "is down: TLS: ");
}

SystemTest(check_tls, any_certificate_of_the_chain_serves_as_the_ca) {
    const char *root = issue("root", NULL, "basicConstraints=CA:true");
    const char *middle = issue("middle", root, "basicConstraints=CA:true");
    const char *leaf = issue("leaf", middle, "subjectAltName=DNS:db.test");
    const struct program server = tls_server_start(format("%s -cert_chain %s", leaf, middle));
    expect_as_curl(&server, "db.test", root, true);
    expect_as_curl(&server, "db.test", middle, true);
    expect_as_curl(&server, "db.test", leaf, true);
    expect_as_curl(&server, "db.test", issue("sibling", root, "basicConstraints=CA:true"), false);
}

SystemTest(check_tls, names_match_as_they_do_for_curl) {
    const char *own =
        issue("common.test", NULL, "subjectAltName=DNS:*.svc.test,DNS:*.a_b.test,DNS:*.test");
    const struct program server = tls_server_start(own);
    const char *const accepted[] = {"db.svc.test", "db.svc.test.", "db_1.svc.test", "db.a_b.test"};
    const char *const refused[] = {"svc.test", "a.db.svc.test", "common.test", "127.0.0.1"};
    for (size_t i = 0; i < ARRAY_SIZE(accepted); i++) {
        expect_as_curl(&server, accepted[i], own, true);
        expect_as_curl(&server, refused[i], own, false);
    }
}

SystemTest(check_tls, the_common_name_counts_where_no_other_is_listed) {
    const char *const hosts[] = {"db.test", "127.0.0.1"};
    for (size_t i = 0; i < ARRAY_SIZE(hosts); i++) {
        const char *own = issue(hosts[i], NULL, "basicConstraints=CA:false");
        const struct program server = tls_server_start(own);
        expect_as_curl(&server, hosts[i], own, true);
        expect_as_curl(&server, hosts[1 - i], own, false);
    }
}

SystemTest(check_tls, the_server_name_is_the_host_without_its_port_or_final_dot) {
    const char *own = certificate_make("api", "DNS:api.test");
    const char *fallback = certificate_make("fallback", "IP:127.0.0.1");
    const struct program server = tls_server_start(
        format("%s -servername api.test -servername_fatal -cert2 %s -key2 %s", fallback, own, own));
    const char *keys = format("tls: true, http: /, ca: %s", own);
    expect_contains(check_once(format("api.test.:%d", server.port), "", keys), "up: ");
    expect_contains(check_once(server.address, "", format("%s, host: 'api.test.:8443'", keys)),
                    "up: ");
    expect_contains(check_once(server.address, "", format("tls: true, ca: %s", fallback)), "up: ");
}
