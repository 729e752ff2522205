/* Variables and their files in a running daemon. */
#include "support/harness.h"
#include "support/takeover.h"

#define WITH_CHECK "listeners: {front: {listen: 0, to: {servers: ${TO}, check: {%s, fall: 1}}}}"

/* A failed check quotes the reply, and this server sends the request back. */
SystemTest(variables, a_secret_shows_in_no_output) {
    const char *server = echo_server_start(LOOPBACK, "")->address;
    const char *const environment[] = {"SECRET=hunter-env", format("TO=%s", server), NULL};
    const char *secret = file_write(scratch_path("secret"), "hunter-file\n");
    struct culvertd *daemon =
        culvertd_start_with(&(struct culvertd_options){.process.environment = environment},
                            WITH_CHECK, "http: /${SECRET}/${file:secret}");
    culvertd_expect_log(daemon, "it starts");

    const char *shown = "";
    for (const char *const *check =
             STRINGS("http: /${SECRET}/${file:secret}", "send: ${SECRET}, expect: ${file:secret}",
                     "protocol: redis, password: ${file:secret}", "port: ${SECRET}",
                     "tls: true, ca: ${file:secret}");
         *check; check++) {
        culvertd_rewrite(daemon, WITH_CHECK, *check);
        file_write(secret, "hunter-%p\n", (const void *)check);
        for (const char *const *request =
                 STRINGS("reload --dry-run", "reload", "upgrade", "stats", "servers", "metrics");
             *request; request++)
            shown = format("%s%s", shown, json_dumps(control(daemon, "%s", *request), 0));
        for (const char *const *flag = STRINGS("--check", "--print-config"); *flag; flag++)
            shown = format("%s%s", shown,
                           run("%s %s '%s' -c %s %s 2>&1", environment[0], environment[1], CULVERTD,
                               daemon->config_path, *flag)
                               .output);
    }
    shown = format("%s%s", shown, culvertd_log(daemon));
    expect_contains(shown, "check.password unset -> (hidden)");
    expect_contains(shown, format("password: \"${file:%s}\"", secret));
    expect_contains(shown, "port \"${SECRET}\": expected");
    cr_expect_null(strstr(shown, "hunter"), "%.200s", strstr(shown, "hunter") - 100);
}

SystemTest(variables, reloads_and_upgrades_read_files_again_and_expand_once) {
    const char *path = file_write(scratch_path("name"), "first");
    const struct culvertd *daemon = culvertd_start_with(
        &(struct culvertd_options){.process.environment = STRINGS("SUFFIX=-\\${x}")},
        "listeners: {a: {listen: unix:./${file:name}${SUFFIX}, mode: echo}}");
    for (const char *const *command = STRINGS("reload", "upgrade"); *command; command++) {
        file_write(path, "%s", *command);
        control_ok(daemon, "%s", *command);
        expect_contains(culvertd_address(daemon, "a"), format("/%s-${x}", *command));
    }
    cr_assert_eq(unlink(path), 0);
    expect_contains(control_error(daemon, "upgrade"), "${file:name}: cannot read");
}

SystemTest(variables, a_rollback_needs_no_file_of_a_value) {
    const char *path = file_write(scratch_path("mode"), "echo");
    const struct culvertd *daemon =
        culvertd_start_with(&(struct culvertd_options){.steer_takeover = true},
                            "listeners: {a: {listen: 0, mode: ${file:mode}}}");
    const int request = takeover_hold(daemon);
    takeover_order(TAKEOVER_FAIL);
    cr_assert_eq(unlink(path), 0);
    expect_contains(json_text_at(takeover_release(daemon, request), "error"), "serves on");
    expect_stat(daemon, "config_stale", true);
}
