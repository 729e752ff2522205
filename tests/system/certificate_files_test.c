/* Certificate files as people save them, and what --check says of bad ones. */
#include "support/handshakes.h"
#include "support/harness.h"

#define HOUR_SECONDS 3600

static struct outcome check(const char *yaml) {
    return run(CULVERTD " -c %s --check", file_write(scratch_path("checked.yaml"), "%s", yaml));
}

static void expect_refusal(const char *tls, const char *cause) {
    const struct outcome outcome = check(tls_echo_yaml("%s", tls));
    cr_expect_eq(outcome.status, 2, "%s", tls);
    expect_contains(outcome.errors, "checked.yaml:1:");
    expect_contains(outcome.errors, cause);
}

static void expect_file_refused(const char *text, const char *cause) {
    const char *path = file_write(scratch_path("bad.pem"), "%s", text);
    expect_refusal(format("certificate: %s", path), cause);
}

static const char *both(const struct test_certificate *certificate) {
    return format("%s%s", certificate->chain, certificate->key);
}

SystemTest(certificate_files, every_common_form_is_served_as_the_same_chain) {
    const struct test_certificate *root = authority_make("root");
    const struct test_certificate *middle = authority_make("middle", .issuer = root);
    const char *const forms[] = {
        "cat leaf middle key > out.pem",
        "cat key middle leaf middle > out.pem",
        "cat leaf middle key | sed 's/$/\\r/' > out.pem",
        "(printf '\\357\\273\\277'; cat leaf middle key) > out.pem",
        "cat leaf middle key | iconv -t UTF-16 > out.pem",
        "cat leaf middle key | sed 's/^/  /' > out.pem",
        "printf %s \"$(cat leaf)\" \"$(cat middle)\" \"$(cat key)\" > out.pem",
        "(openssl x509 -text -in leaf; cat middle; openssl ecparam -name P-256; "
        "openssl ec -in key) > out.pem",
        "cat leaf middle > out.pem; cp key out.key",
        "cat leaf middle > out.pem; openssl pkey -in key -outform DER > out.pem.key",
    };
    for (size_t i = 0; i < ARRAY_SIZE(forms); i++) {
        const struct test_certificate *leaf =
            certificate_issue(format("n%zu", i), .issuer = middle);
        file_write(scratch_path("leaf"), "%.*s", (int)(strlen(leaf->chain) - strlen(middle->chain)),
                   leaf->chain);
        file_write(scratch_path("middle"), "%s", middle->chain);
        file_write(scratch_path("key"), "%s", leaf->key);
        run_ok("cd %s && %s && mkdir %zu && mv out.* %zu", scratch_folder(), forms[i], i, i);
    }
    const struct culvertd *daemon = tls_echo_start("certificate: '%s'", scratch_path("*/out.pem"));
    for (size_t i = 0; i < ARRAY_SIZE(forms); i++)
        cr_expect_str_eq(greet(daemon, .name = format("n%zu", i)).chain, format("n%zu middle", i),
                         "%s", forms[i]);
}

SystemTest(certificate_files, der_and_certbots_names_and_a_list_of_keys) {
    const struct test_certificate *a = certificate_issue("a"), *b = certificate_issue("b");
    run_ok("cd %s && openssl x509 -in a.pem -outform DER > a.der && "
           "openssl pkcs8 -topk8 -nocrypt -in a.pem -outform DER > a.key",
           scratch_folder());
    file_write(scratch_path("fullchain.pem"), "%s", b->chain);
    file_write(scratch_path("privkey.pem"), "%s", b->key);
    const char *files = "certificate: [a.der, fullchain.pem]";
    const struct culvertd *daemon = tls_echo_start("%s", files);
    cr_expect(greet(daemon, .name = "a").is_served);
    cr_expect_str_eq(greet(daemon, .name = "b").subject, "b");
    cr_expect_eq(check(tls_echo_yaml("%s, key: [%s, %s]", files, a->path, b->path)).status, 0);
    expect_refusal(format("%s, key: [%s, %s]", files, b->path, a->path), "does not match");
}

SystemTest(certificate_files, check_names_a_bad_key) {
    const struct test_certificate *good = certificate_issue("good");
    expect_file_refused(format("%s%s", good->chain, certificate_issue("other")->key),
                        "bad.pem does not match the certificate in");
    expect_file_refused(good->chain, "no private key was found in");
    for (const char *const *how = STRINGS("pkey", "ec"); *how; how++)
        expect_file_refused(
            format("%s%s", good->chain,
                   run_ok("openssl %s -in %s -aes128 -passout pass:1234", *how, good->path)),
            "bad.pem is encrypted");
    expect_file_refused(both(certificate_issue("weak", .key_type = "RSA-1024")),
                        "1024-bit key of \"CN=weak\" is too weak");
    expect_file_refused(both(certificate_issue("odd", .key_type = "secp256k1")), "is not RSA,");
    run_ok("cd %s && openssl pkcs12 -export -in good.pem -passout pass: > a.pfx", scratch_folder());
    expect_refusal("certificate: a.pfx", "a.pfx is a PKCS #12 archive");
}

SystemTest(certificate_files, check_names_a_bad_chain) {
    const struct test_certificate *root = authority_make("root");
    const struct test_certificate *leaf = certificate_issue("leaf", .issuer = root);
    expect_file_refused(format("%s%s", both(leaf), authority_make("stranger")->chain),
                        "is broken: \"CN=stranger\" is no part of it; it leads to \"CN=root\"");
    expect_file_refused(format("%s%s", both(leaf), authority_make("root")->chain), "is broken");
    expect_file_refused(format("%s%.200s", both(leaf), root->chain), "cut short in PEM block 3");
    expect_file_refused(format("%s%.7s", both(leaf), root->chain), "cut short in PEM block 3");
    expect_file_refused(leaf->key, "no certificate was found in");
    expect_file_refused("", "no certificate was found in");
}

SystemTest(certificate_files, check_names_what_peers_would_refuse_but_the_daemon_starts) {
    const struct test_certificate *old =
        authority_make("old", .issuer = authority_make("root"), .expires_in = -HOUR_SECONDS);
    const struct test_certificate *leaf = certificate_issue("leaf", .issuer = old);
    expect_file_refused(both(leaf), "bad.pem expired on 2");
    expect_file_refused(both(certificate_issue("a", .expires_in = -HOUR_SECONDS)), "expired on");
    expect_file_refused(both(certificate_issue("b", .starts_in = HOUR_SECONDS)), "not valid until");
    expect_file_refused(both(certificate_issue("c", .purpose = "clientAuth")),
                        "not for a TLS server");
    expect_refusal(format("certificate: %s, client_ca: old.pem", certificate_issue("d")->path),
                   "old.pem has expired");
    const struct culvertd *daemon = tls_echo_start("certificate: %s", leaf->path);
    culvertd_expect_log(daemon, "leaf.pem expired on");
    cr_expect(greet(daemon).is_served);
}

SystemTest(certificate_files, check_names_each_file_that_cannot_be_read) {
    expect_refusal("certificate: [a.pem, b.pem]", "a.pem: No such file");
    expect_refusal("certificate: [a.pem, b.pem]", "b.pem: No such file");
    expect_refusal("certificate: '*.crt'", "no file that can be read matches it");
    run_ok("cd %s && mkfifo pipe && mkdir folder", scratch_folder());
    expect_refusal("certificate: pipe", "not a regular file");
    expect_refusal("certificate: folder", "it is a directory");

    const struct test_certificate *good = certificate_issue("good");
    run_ok("chmod 0 %s", file_write(scratch_path("locked.key"), "%s", good->key));
    run_ok("cd %s && mkdir -p live/a live/b && cp good.pem live/a && chmod 0 live/b",
           scratch_folder());
    const struct culvertd_options options = {
        .process.unprivileged = true, .flags = "--check", .no_wait = true};
    struct culvertd *daemon = culvertd_start_with(
        &options, "%s", tls_echo_yaml("certificate: 'live/*/good.pem', key: locked.key"));
    cr_expect_eq(culvertd_wait(daemon), 2);
    expect_contains(culvertd_log(daemon), "locked.key: Permission denied");
    expect_contains(culvertd_log(daemon), "b/good.pem: Permission denied");
    run_ok("chmod 700 %s", scratch_path("live/b"));
}
