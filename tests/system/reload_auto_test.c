/* `reload: auto`, and how the daemon tells that its files are not the ones in force. */
#include <fcntl.h>
#include <sys/stat.h>

#include "support/culvertctl.h"
#include "support/harness.h"

#define AUTO "reload: auto\n"
#define LISTENER(name) "  " name ": {listen: 0, mode: echo}\n"
#define LISTENERS(name) "listeners:\n" LISTENER(name)
#define WAITS "is closed by the program that writes it"

static bool has_listener(const struct culvertd *daemon, const char *name) {
    cleanup_json json_t *stats = control_ok(daemon, "stats");
    return json_find(json_at(stats, "listeners"), "name", name);
}

static void expect_listener(const struct culvertd *daemon, const char *name) {
    eventually(has_listener(daemon, name));
    expect_stat(daemon, "config_stale", false);
}

/* For showing that something does not happen. */
static void pause_for_two_rounds(void) {
    pause_seconds(2.5);
}

SystemTest(reload_auto, follows_renames_and_rewrites_in_place) {
    const struct culvertd *daemon = culvertd_start(AUTO LISTENERS("first"));
    const int client = client_connect(culvertd_address(daemon, "first"));
    expect_echo(client, "before");
    run_ok("sed -i s/first/renamed/ %s", daemon->config_path);
    expect_listener(daemon, "renamed");
    run_ok("text=$(sed s/renamed/inplace/ %1$s) && echo \"$text\" > %1$s", daemon->config_path);
    expect_listener(daemon, "inplace");
    expect_echo(client, "after");
    close(client);
    expect_stat(daemon, "reloads", 2);
}

SystemTest(reload_auto, follows_includes_as_they_come_and_go) {
    const struct culvertd *daemon = culvertd_start(AUTO "include: d/*.yaml\n" LISTENERS("main"));
    run_ok("mkdir %s", scratch_path("d"));
    const char *fragment = file_write(scratch_path("d/a.yaml"), LISTENERS("added"));
    expect_listener(daemon, "added");
    cr_assert_eq(unlink(fragment), 0);
    eventually(!has_listener(daemon, "added"));
}

/* As the kubelet does it: each key is a link into ..data, which is a link that it swaps. */
static void publish_config_map(const char *version, const char *listener, const char *address) {
    run_ok("cd %1$s && mkdir -p map/..%2$s && cd map && echo '%3$s' > ..%2$s/address && "
           "echo 'listeners: {%4$s: {listen: ${file:address}, mode: echo}}' > ..%2$s/a.yaml && "
           "old=$(readlink ..data; true) && ln -s ..%2$s ..data_tmp && mv -T ..data_tmp ..data && "
           "rm -rf $old && { [ -L address ] || ln -s ..data/address ..data/a.yaml .; }",
           scratch_folder(), version, address, listener);
}

SystemTest(reload_auto, follows_a_config_map_and_the_files_of_values) {
    publish_config_map("1", "first", "0");
    const struct culvertd *daemon = culvertd_start(AUTO "include: map/*.yaml");
    publish_config_map("2", "second", "0");
    expect_listener(daemon, "second");
    const char *address = format("unix:%s", scratch_path("echo.sock"));
    publish_config_map("3", "second", address);
    eventually(strcmp(culvertd_address(daemon, "second"), address) == 0);
}

static void expect_wait_for_writer(const struct culvertd *daemon, const char *path,
                                   const char *half, const char *rest) {
    const int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    cr_assert_geq(dprintf(fd, "%s", half), 0);
    culvertd_expect_log(daemon, WAITS);
    cr_expect(stat_number(daemon, "config_stale"));
    cr_expect_eq(stat_number(daemon, "reloads"), 0);
    cr_assert_gt(dprintf(fd, "%s", rest), 0);
    close(fd);
    expect_listener(daemon, "last");
    expect_stat(daemon, "reloads", 1);
}

SystemTest(reload_auto, waits_for_a_writer_that_has_left_valid_yaml) {
    const struct culvertd *daemon = culvertd_start(AUTO LISTENERS("first") LISTENER("second"));
    expect_wait_for_writer(daemon, daemon->config_path, AUTO LISTENERS("first"), LISTENER("last"));
}

SystemTest(reload_auto, waits_for_the_writer_of_a_file_made_anew) {
    const char *fragment = file_write(scratch_path("a.part"), LISTENERS("first"));
    const struct culvertd *daemon = culvertd_start(AUTO "include: '*.part'\n" LISTENERS("main"));
    cr_assert_eq(unlink(fragment), 0);
    expect_wait_for_writer(daemon, fragment, "", LISTENERS("last"));
}

/* The numbers of the inodes that it watches, in hexadecimal, one to a line. */
static const char *watched_inodes(const struct culvertd *daemon) {
    return run("grep -soP '^inotify .* ino:\\K\\w+' -h /proc/%ld/fdinfo/*",
               (long)stat_number(daemon, "pid"))
        .output;
}

static bool watches(const struct culvertd *daemon, const char *path) {
    struct stat status;
    cr_assert_eq(stat(path, &status), 0);
    return strstr(format("\n%s", watched_inodes(daemon)),
                  format("\n%jx\n", (uintmax_t)status.st_ino));
}

SystemTest(reload_auto, waits_for_a_writer_in_a_directory_made_since_the_start) {
    const struct culvertd *daemon = culvertd_start(AUTO "include: d/*/*.yaml\n" LISTENERS("main"));
    run_ok("mkdir -p %s", scratch_path("d/team"));
    eventually(watches(daemon, scratch_path("d/team")));
    expect_wait_for_writer(daemon, scratch_path("d/team/a.yaml"), LISTENERS("first"),
                           LISTENER("last"));
}

SystemTest(reload_auto, stops_watching_files_that_it_no_longer_reads) {
    run_ok("cd %s && mkdir old new && ln -s old current", scratch_folder());
    const char *old = file_write(scratch_path("old/a.yaml"), LISTENERS("old"));
    const char *new = file_write(scratch_path("new/a.yaml"), LISTENERS("new"));
    const struct culvertd *daemon = culvertd_start(AUTO "include: current/*.yaml");
    cr_assert(watches(daemon, old));
    run_ok("ln -sfn new %s", scratch_path("current"));
    eventually(!watches(daemon, old) && !watches(daemon, scratch_path("old")));
    cr_assert(watches(daemon, new) && watches(daemon, scratch_path("new")));
}

/* inotify reports a change of the modification time alone as a write, and no close follows. */
SystemTest(reload_auto, a_file_that_was_only_touched_holds_no_later_change_back) {
    const char *fragment = file_write(scratch_path("a.part"), LISTENERS("touched"));
    const struct culvertd *daemon = culvertd_start(AUTO "include: a.part\n" LISTENERS("first"));
    run_ok("touch -cm %s", fragment);
    pause_for_two_rounds();
    culvertd_rewrite(daemon, AUTO "include: a.part\n" LISTENERS("second"));
    expect_listener(daemon, "second");
}

SystemTest(reload_auto, does_not_wait_for_a_hard_link_to_be_closed) {
    const char *draft = file_write(scratch_path("draft"), LISTENERS("linked"));
    const struct culvertd *daemon = culvertd_start(AUTO "include: '*.part'\n" LISTENERS("main"));
    cr_assert_eq(link(draft, scratch_path("a.part")), 0);
    expect_listener(daemon, "linked");
}

SystemTest(reload_auto, a_bad_file_is_logged_once_and_can_be_undone) {
    const struct culvertd *daemon = culvertd_start(AUTO LISTENERS("first"));
    culvertd_rewrite(daemon, AUTO LISTENERS("second") "listners: {}");
    expect_stat(daemon, "last_reload.ok", false);
    expect_contains(culvertctl_ok(daemon, "metrics"), "\nculvert_config_stale 1\n");
    pause_for_two_rounds();
    cr_expect_eq(culvertd_log_count(daemon, "listners"), 1);
    cr_expect(has_listener(daemon, "first"));
    culvertd_rewrite(daemon, AUTO LISTENERS("first"));
    expect_stat(daemon, "last_reload.ok", true);
    expect_stat(daemon, "config_stale", false);
}

SystemTest(reload_auto, a_refusal_is_tried_again) {
    const struct culvertd *daemon = culvertd_start(AUTO LISTENERS("first"));
    culvertd_rewrite(daemon, AUTO "listeners: {second: {listen: unix:late/s, mode: echo}}");
    expect_stat(daemon, "last_reload.ok", false);
    run_ok("mkdir %s", scratch_path("late"));
    expect_listener(daemon, "second");
}

SystemTest(reload_auto, goes_on_after_an_upgrade) {
    const struct culvertd *daemon = culvertd_start(AUTO LISTENERS("first"));
    culvertd_rewrite(daemon, AUTO LISTENERS("second"));
    control_ok(daemon, "upgrade");
    culvertd_rewrite(daemon, AUTO LISTENERS("third"));
    expect_listener(daemon, "third");
}

SystemTest(reload_auto, manual_only_reports_a_change) {
    const char *mode = file_write(scratch_path("mode"), "echo");
    const struct culvertd *daemon =
        culvertd_start("listeners: {a: {listen: 0, mode: ${file:mode}}}");
    for (const char *const *command = STRINGS("reload", "upgrade"); *command; command++) {
        const long reloads = stat_number(daemon, "reloads");
        file_write(mode, "%s", reloads == 0 ? "Echo" : "ECHO");
        expect_stat(daemon, "config_stale", true);
        control_ok(daemon, "reload --dry-run");
        expect_contains(culvertctl_ok(daemon, "stats"), "not the ones in force");
        pause_for_two_rounds();
        cr_expect_eq(stat_number(daemon, "reloads"), reloads);
        control_ok(daemon, "%s", *command);
        cr_expect_not(stat_number(daemon, "config_stale"));
    }
    file_write(mode, "ECHO");
    pause_for_two_rounds();
    cr_expect_not(stat_number(daemon, "config_stale"), "the same text is no change");
}
