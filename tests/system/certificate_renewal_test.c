/* Certificates follow their files, and they and session tickets outlast reloads and upgrades. */

#include "support/culvertctl.h"
#include "support/handshakes.h"
#include "support/harness.h"
#include "support/takeover.h"
#include "support/upgrades.h"

#define HOUR_SECONDS 3600

static const int versions[] = {TLS1_2_VERSION, TLS1_3_VERSION};

static void in_scratch(const char *commands) {
    run_ok("cd %s && %s", scratch_folder(), commands);
}

static void expect_subject(const struct culvertd *daemon, const char *name, const char *subject) {
    eventually_or(strcmp(greet(daemon, .name = name).subject, subject) == 0, "never got %s",
                  subject);
}

SystemTest(certificate_renewal, follows_a_link_a_rename_and_a_write_in_place) {
    for (const char *const *name = STRINGS("1", "2", "3", "4"); *name; name++)
        certificate_issue(*name);
    in_scratch("mkdir a b && mv 1.pem a/tls.pem && mv 2.pem b/tls.pem && ln -s a data");
    const struct culvertd *daemon = tls_echo_start("certificate: data/tls.pem");
    cr_assert_str_eq(greet(daemon).subject, "1");
    in_scratch("ln -s b next && mv -T next data");
    expect_subject(daemon, NULL, "2");
    control_ok(daemon, "reload");
    in_scratch("mv 3.pem b/tls.pem");
    expect_subject(daemon, NULL, "3");
    upgrade(daemon);
    in_scratch("cat 4.pem > b/tls.pem");
    expect_subject(daemon, NULL, "4");
    culvertd_expect_log(daemon, "certificate renewed from ");
}

SystemTest(certificate_renewal, a_pattern_gains_and_loses_files_past_a_bad_one) {
    certificate_issue("a");
    certificate_issue("b");
    const struct culvertd *daemon = tls_echo_start("certificate: '*.pem'");
    in_scratch("echo junk > a.pem && rm b.pem");
    certificate_issue("c");
    expect_subject(daemon, "c", "c");
    cr_expect_str_eq(greet(daemon, .name = "b").subject, "a");
    in_scratch("rm a.pem && rm c.pem");
    culvertd_expect_log(daemon, "no file that can be read matches it");
    cr_expect_str_eq(greet(daemon, .name = "c").subject, "c");
}

SystemTest(certificate_renewal, a_bad_pair_keeps_the_old_one_and_says_so) {
    const struct test_certificate *old = certificate_issue("old"), *new = certificate_issue("new");
    const struct test_certificate *expired = certificate_issue("x", .expires_in = -HOUR_SECONDS);
    const char *path = file_write(scratch_path("site.crt"), "%s", old->chain);
    const char *key = file_write(scratch_path("site.key"), "%s", old->key);
    const struct culvertd *daemon = tls_echo_start("certificate: %s", path);
    const char *const steps[][2] = {{format("%.300s", new->chain), "is cut short"},
                                    {file_read(expired->path), "expired on"},
                                    {new->chain, "does not match"}};
    for (size_t i = 0; i < ARRAY_SIZE(steps); i++) {
        file_write(path, "%s", steps[i][0]);
        culvertd_expect_log(daemon, steps[i][1]);
        cr_expect_str_eq(greet(daemon).subject, "old");
    }
    expect_stat(daemon, "certificate_renewal_ok", false);
    expect_line(culvertctl_ok(daemon, "stats"), "^renewal +failed");
    expect_contains(control_error(daemon, "reload"), "does not match");
    file_write(key, "%s", new->key);
    expect_subject(daemon, NULL, "new");
    expect_stat(daemon, "certificate_renewal_ok", true);
}

SystemTest(certificate_renewal, expiry_is_in_stats_and_metrics_once_for_each_file) {
    const struct test_certificate *middle =
        authority_make("middle", authority_make("root"), .expires_in = HOUR_SECONDS);
    const char *path = certificate_issue("a", middle, "DNS:a.test,DNS:*.b.test")->path;
    const struct culvertd *daemon = tls_echo_start("certificate: [a.pem, 'a*.pem']");
    struct tm parts;
    cr_assert(ASN1_TIME_to_tm(X509_get0_notAfter(middle->x509), &parts));
    const long expiry = timegm(&parts);
    cr_expect_eq(stat_number(daemon, "certificates.0.expires_at"), expiry);
    cr_expect_str_eq(stat_text(daemon, "certificates.0.names.1"), "*.b.test");
    const char *metrics = culvertctl_ok(daemon, "metrics");
    expect_contains(metrics, format("_expiry_timestamp_seconds{file=\"%s\"} %ld\n", path, expiry));
    cr_expect_eq(count_occurrences(metrics, path), 1);
    expect_line(culvertctl_ok(daemon, "stats"), "^certificates +1 in use; next expiry in .*a.pem");
}

/* The address of a server that wants a client certificate from `ca`, which client.pem is not. */
static const char *mutual_server_start(const struct test_certificate *ca) {
    certificate_issue("client");
    const char *own = certificate_issue("a", ca, "IP:127.0.0.1")->path;
    return culvertd_address(tls_echo_start("certificate: %s, client_ca: ca.pem", own), "front");
}

SystemTest(certificate_renewal, a_pool_follows_its_ca_file_and_its_own_certificate) {
    const struct test_certificate *ca = authority_make("ca");
    const char *trusted = file_write(scratch_path("trusted"), "%s", authority_make("old")->chain);
    const char *address = mutual_server_start(ca);
    const struct culvertd *daemon = culvertd_start(
        "listeners: {front: {listen: 0, to: {servers: ['%s'], tls: {ca: trusted, certificate: "
        "client.pem}, check: {send: x, expect: x, interval: 100ms, timeout: 60s, rise: 1}}}}",
        address);
    expect_server_state(daemon, address, "down");
    file_write(trusted, "%s", ca->chain);
    certificate_issue("client", ca);
    expect_server_state(daemon, address, "up");
    expect_echo(client_connect(culvertd_address(daemon, "front")), "hello");
}

SystemTest(certificate_renewal, a_bare_check_is_down_until_the_server_takes_our_certificate) {
    const struct test_certificate *ca = authority_make("ca");
    const char *address = mutual_server_start(ca);
    const struct culvertd *daemon = culvertd_start(
        "listeners: {front: {listen: 0, to: {servers: ['%s'], tls: {ca: ca.pem, certificate: "
        "client.pem}, check: {interval: 100ms, timeout: 60s, rise: 1}}}}",
        address);
    culvertd_expect_log(daemon, "alert unknown ca");
    expect_server_state(daemon, address, "down");
    certificate_issue("client", ca);
    expect_server_state(daemon, address, "up");
}

SystemTest(certificate_renewal, a_fall_back_serves_and_resumes_without_any_file) {
    const struct test_certificate *ca = authority_make("ca"), *client = certificate_issue("c", ca);
    certificate_issue("a");
    const struct culvertd *daemon =
        culvertd_start_with(&(struct culvertd_options){.steer_takeover = true}, "%s",
                            tls_echo_yaml("certificate: a.pem, client_ca: ca.pem"));
    SSL_SESSION *session = greet(daemon, .certificate = client).session;
    const int request = takeover_hold(daemon);
    in_scratch("rm a.pem ca.pem");
    takeover_order(TAKEOVER_CRASH);
    expect_contains(json_text_at(takeover_release(daemon, request), "error"), "crashed");
    cr_expect(greet(daemon, .certificate = client).is_served);
    cr_expect(greet(daemon, .session = session).is_resumed);
    cr_expect_not(greet(daemon).is_served);
}

SystemTest(certificate_renewal, an_upgrade_serves_the_files_as_they_were_rehearsed) {
    certificate_issue("a");
    certificate_issue("b");
    const struct culvertd *daemon =
        culvertd_start_with(&(struct culvertd_options){.steer_takeover = true}, "%s",
                            tls_echo_yaml("certificate: a.pem"));
    culvertd_rewrite(daemon, "%s", tls_echo_yaml("certificate: b.pem"));
    const int request = takeover_hold(daemon);
    in_scratch("rm a.pem b.pem");
    cr_assert(json_number_at(takeover_release(daemon, request), "ok"));
    cr_expect_str_eq(greet(daemon).subject, "b");
}

SystemTest(certificate_renewal, sessions_resume_across_reloads_and_upgrades_but_no_restart) {
    const char *yaml = tls_echo_yaml("certificate: %s", certificate_issue("a")->path);
    const struct culvertd *daemon = culvertd_start("%s", yaml), *other = culvertd_start("%s", yaml);
    for (const int *version = versions; version < versions + ARRAY_SIZE(versions); version++) {
        struct greeting again = {.name = "a.test", .version = *version};
        again.session = greet_with(daemon, again).session;
        control_ok(daemon, "reload");
        const struct greeted second = greet_with(daemon, again);
        cr_expect(second.is_resumed && second.is_served);
        again.session = second.session;
        upgrade(daemon);
        cr_expect(greet_with(daemon, again).is_resumed);
        const struct greeted elsewhere = greet_with(other, again);
        cr_expect(!elsewhere.is_resumed && elsewhere.is_served);
        again.name = "b.test";
        cr_expect_not(greet_with(daemon, again).is_resumed);
    }
}

SystemTest(certificate_renewal, a_ticket_passes_no_other_listener_and_no_changed_client_ca) {
    const struct test_certificate *ca = authority_make("ca"), *client = certificate_issue("c", ca);
    certificate_issue("a");
    const char *yaml =
        "listeners:\n"
        "  front: {listen: 0, mode: echo, tls: {certificate: a.pem, client_ca: ca.pem}}\n"
        "  twin: {listen: 0, mode: echo, tls: {certificate: a.pem, client_ca: ca.pem}}\n"
        "  open: {listen: 0, mode: echo, tls: {certificate: a.pem";
    const struct culvertd *daemon = culvertd_start("%s}}", yaml);
    struct greeting known[ARRAY_SIZE(versions)], unknown[ARRAY_SIZE(versions)];
    for (size_t i = 0; i < ARRAY_SIZE(versions); i++) {
        const int version = versions[i];
        known[i] = (struct greeting){
            "front", .version = version,
            .session = greet(daemon, .version = version, .certificate = client).session};
        unknown[i] =
            (struct greeting){"open", .version = version,
                              .session = greet(daemon, "open", .version = version).session};
        cr_expect(greet_with(daemon, known[i]).is_served);
        cr_expect(greet_with(daemon, unknown[i]).is_resumed);
        cr_expect_not(
            greet(daemon, "twin", .version = version, .session = known[i].session).is_served);
        cr_expect_not(
            greet(daemon, "front", .version = version, .session = unknown[i].session).is_served);
    }
    const struct test_certificate *next = certificate_issue("d", authority_make("ca"));
    eventually(greet(daemon, .certificate = next).is_served);
    cr_expect_not(greet(daemon, .certificate = client).is_served);
    culvertd_reload(daemon, "%s, client_ca: ca.pem}}", yaml);
    for (size_t i = 0; i < ARRAY_SIZE(versions); i++) {
        cr_expect_not(greet_with(daemon, known[i]).is_served);
        cr_expect_not(greet_with(daemon, unknown[i]).is_served);
    }
}

SystemTest(certificate_renewal, the_certbot_hook_hands_over_each_renewal) {
    const char *hook = format("mkdir -p live/a.test && cp chain live/a.test/fullchain.pem && "
                              "cp key live/a.test/privkey.pem && RENEWED_LINEAGE=$PWD/live/a.test "
                              "CULVERT_CERTIFICATES=$PWD/certs CULVERT_GROUP=%u "
                              "%s/packaging/certbot-deploy-hook",
                              getgid(), SOURCE_DIR);
    const struct culvertd *daemon = NULL;
    for (const char *const *name = STRINGS("first", "second"); *name; name++) {
        const struct test_certificate *issued = certificate_issue(*name);
        file_write(scratch_path("chain"), "%s", issued->chain);
        file_write(scratch_path("key"), "%s", issued->key);
        in_scratch(hook);
        daemon = daemon ?: tls_echo_start("certificate: 'certs/*.pem'");
        expect_subject(daemon, NULL, *name);
    }
    cr_expect_str_eq(run_ok("stat -c %%a %s", scratch_path("certs/a.test.pem")), "640\n");
}
