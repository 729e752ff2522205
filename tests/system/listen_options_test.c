/* `freebind`, and the mode and group of a Unix listener. */
#include <grp.h>
#include <sys/stat.h>

#include "support/harness.h"
#include "support/upgrades.h"

#define FLOATING(listen) "listeners: {front: {listen: " listen ", mode: echo, freebind: true}}"
#define ON_UNIX "listeners: {front: {listen: '%s', mode: echo, unix: {%s}}}"

SystemTest(freebind, listens_before_the_address_comes) {
    netns_create();
    skip_unless_ipv6();
    struct culvertd *daemon =
        culvertd_start_with(&(struct culvertd_options){.process.unprivileged = true},
                            "metrics: 192.0.2.1:9390\n" FLOATING("192.0.2.1:7001"));
    culvertd_reload(daemon,
                    "metrics: 192.0.2.1:9390\n" FLOATING("[192.0.2.1:7001, '[2001:db8::1]:7001']"));
    culvertd_rewrite(
        daemon,
        "metrics: 192.0.2.1:9390\n" FLOATING(
            "[192.0.2.1:7001, '[2001:db8::1]:7001', 192.0.2.1:7002-7003, '[2001:db8::1]:7002']"));
    upgrade(daemon);
    run_ok("ip address add 192.0.2.1 dev lo && ip address add 2001:db8::1 dev lo nodad");
    eventually(strstr(run_ok("ip -6 route show table local"), "local 2001:db8::1 "));
    for (const char *const *address = STRINGS("192.0.2.1:7001", "[2001:db8::1]:7001",
                                              "192.0.2.1:7003", "[2001:db8::1]:7002");
         *address; address++)
        expect_echo(client_connect(*address), "hello");
    run_ok("curl -fsS --noproxy '*' http://192.0.2.1:9390/ready");
}

SystemTest(freebind, is_named_in_one_error_for_a_missing_address) {
    netns_create();
    run_ok("ip address add 192.0.2.2 dev lo");
    const struct outcome outcome =
        run("'" CULVERTD "' --control %s --echo 192.0.2.1:7000-7999", scratch_path("control"));
    cr_assert_neq(outcome.status, 0);
    cr_assert_eq(count_occurrences(outcome.errors, "freebind: true"), 1, "%s", outcome.errors);
}

static void expect_file(const char *address, mode_t mode, gid_t group) {
    struct stat status;
    cr_assert_eq(stat(address + strlen("unix:"), &status), 0);
    cr_assert_eq(status.st_mode & ALLPERMS, mode, "its mode is %o", status.st_mode);
    cr_assert_eq(status.st_gid, group);
}

SystemTest(unix_listener, follows_its_mode_and_group_through_reloads_and_upgrades) {
    skip_unless_root("to give a file to any group");
    const char *address = unix_address("front.sock"), *added = unix_address("added.sock");
    const gid_t users = getgrnam("users")->gr_gid;
    struct culvertd *daemon = culvertd_start(ON_UNIX, address, "group: users");
    const int client = client_connect(address);
    expect_file(address, 0660, users);
    culvertd_reload(daemon, ON_UNIX, address, "mode: 620, group: 4242");
    expect_file(address, 0620, 4242);
    culvertd_rewrite(
        daemon,
        "listeners: {front: {listen: ['%s', '%s'], mode: echo, unix: {mode: 0770, group: users}}}",
        address, added);
    upgrade(daemon);
    expect_file(address, 0770, users);
    expect_file(added, 0770, users);
    culvertd_reload(daemon, ON_UNIX, address, "");
    expect_file(address, 0666, getegid());
    expect_echo(client, "hello");
}

/* With chmod() refused, the file stays as bind() made it. */
SystemTest(unix_listener, starts_out_as_its_owners_alone) {
    const char *address = unix_address("front.sock");
    umask(0);
    struct culvertd *daemon = culvertd_start_with(
        &(struct culvertd_options){.process.refused_calls =
                                       STRINGS("chmod", "fchmodat", "unlink", "unlinkat"),
                                   .no_wait = true},
        ON_UNIX, address, "mode: 666");
    cr_assert_neq(culvertd_wait(daemon), 0);
    expect_file(address, 0600, getegid());
}

SystemTest(unix_listener, a_group_that_it_cannot_have_refuses_the_reload) {
    const char *address = unix_address("front.sock");
    struct culvertd *daemon = culvertd_start_with(
        &(struct culvertd_options){.process.unprivileged = true}, ON_UNIX, address, "mode: 600");
    struct stat before;
    cr_assert_eq(stat(address + strlen("unix:"), &before), 0);
    culvertd_rewrite(daemon, ON_UNIX, address, "mode: 666, group: 4242");
    expect_contains(control_error(daemon, "reload"), "not a member");
    expect_contains(control_error(daemon, "upgrade"), "not a member");
    culvertd_rewrite(daemon, ON_UNIX, address, "mode: 666, group: no-such-group");
    const char *error = control_error(daemon, "reload");
    expect_contains(error, "no such group");
    cr_expect_null(strstr(error, "no-such-group"), "a variable may have put a secret there");
    expect_file(address, 0600, before.st_gid);
}

/* The systemd unit refuses that call. */
SystemTest(unix_listener, only_another_group_needs_fchownat) {
    const char *address = unix_address("front.sock");
    struct culvertd *daemon = culvertd_start_with(
        &(struct culvertd_options){.process.refused_calls = STRINGS("fchownat")}, ON_UNIX, address,
        format("mode: 620, group: %u", getegid()));
    expect_file(address, 0620, getegid());
    culvertd_rewrite(daemon, ON_UNIX, address, "group: 4242");
    expect_contains(control_error(daemon, "reload"), "SystemCallFilter=fchownat");
}
