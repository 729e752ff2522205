/* Includes, relative paths and files that cannot be used. */
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#include "unit/config/loading.h"

TestSuite(config_files, .init = enter_scratch, .fini = scratch_remove);

static void make_folder(const char *path) {
    cr_assert_eq(mkdir(path, 0700), 0);
}

static void expect_in_scratch(const char *path, const char *relative) {
    char folder[PATH_MAX];
    cleanup_free char *expected = format("%s/%s", getcwd(folder, sizeof folder), relative);
    cr_assert_str_eq(path, expected);
}

Test(config_files, includes_add_listeners_and_pools_in_name_order) {
    make_folder("etc[1]");
    make_folder("etc[1]/d");
    file_write("etc[1]/main.yaml", "include: [d/*.yaml, '*.yaml', d/1.yaml, none/*.yaml]\n"
                                   "defaults: {keepalive: 9s}\n"
                                   "listeners: {a: {listen: 1, to: p}}");
    file_write("etc[1]/d/2.yaml", "listeners: {c: {listen: 3, to: p}}\npools: {p: [9]}");
    file_write("etc[1]/d/1.yaml", "x-note: 1\nlisteners: {b: {listen: 2, to: p}}");
    file_write("etc[1]/d/3.yaml", "# nothing yet\n");
    const struct config *config = loaded_flags("-c", "etc[1]/main.yaml");
    cr_assert(config->listener_count == 3 && config->pool_count == 1);
    cr_assert_str_eq(config->listeners[1].name, "b");
    cr_assert_eq(config->listeners[2].keepalive, 9 * SECOND);
}

Test(config_files, a_name_in_two_files_is_reported_with_both_places) {
    file_write("main.yaml", "include: more.yaml\n" ANY_LISTENER);
    file_write("more.yaml", "listeners:\n  a: {listen: 5, mode: echo}");
    const char *errors = refused_flags("-c", "main.yaml");
    expect_contains(errors, "listener \"a\" is defined twice: at main.yaml:2:13 and at ");
    expect_contains(errors, "/more.yaml:2:3\n");
}

Test(config_files, bad_includes) {
    make_folder("folder");
    file_write("more.yaml", "include: main.yaml\nthreads: {boss: 1}\n");
    file_write("main.yaml", "include: [more.yaml, missing.yaml, {a: b}]\n" ANY_LISTENER);
    const char *errors = refused_flags("-c", "main.yaml");
    cr_assert_eq(count_occurrences(errors, "holds only \"listeners\" and \"pools\""), 2);
    expect_contains(errors, "main.yaml:1:22: include \"missing.yaml\": no such file");
    expect_contains(errors, "main.yaml:1:36: include \"\": expected a path");

    file_write("main.yaml", "include: folder\n" ANY_LISTENER);
    expect_contains(refused_flags("-c", "main.yaml"),
                    "folder: cannot read the file: Is a directory");
}

Test(config_files, paths_start_from_their_own_file) {
    make_folder("etc");
    make_folder("etc/d");
    file_write("etc/main.yaml", "control: ./c.sock\nlog: {access: a.log}\ninclude: d/more.yaml\n");
    file_write("etc/d/more.yaml",
               "listeners: {a: {listen: 'unix:l.sock',"
               " to: {servers: 'unix:../s.sock', check: {tls: true, ca: ca.pem}}}}");
    const struct config *config = loaded_flags("-c", "etc/main.yaml");
    expect_in_scratch(config->control, "etc/c.sock");
    expect_in_scratch(config->log.access, "etc/a.log");
    expect_in_scratch(config->listeners->listen->address.address.local.sun_path, "etc/d/l.sock");
    expect_in_scratch(config->pools->servers->address.address.local.sun_path, "etc/d/../s.sock");
    expect_in_scratch(config->pools->check.ca, "etc/d/ca.pem");
    expect_in_scratch(loaded_flags("-c", "etc/main.yaml", "--control", "c.sock")->control,
                      "c.sock");
}

Test(config_files, a_socket_path_must_fit_once_it_is_absolute) {
    file_write("main.yaml", "control: c%099d\nlisteners: {a: {to: 1, listen: 'unix:%0100d'}}", 1,
               2);
    cr_assert_eq(count_occurrences(refused_flags("-c", "main.yaml"), "at most 107 bytes"), 2);
}

Test(config_files, a_pipe) {
    static const char text[] = "control: c.sock\n" ANY_LISTENER;
    int ends[2];
    cr_assert(pipe(ends) == 0 && write(ends[1], text, strlen(text)) > 0 && close(ends[1]) == 0);
    cr_assert_eq(dup2(ends[0], STDIN_FILENO), STDIN_FILENO);
    expect_in_scratch(loaded_flags("-c", "/dev/stdin")->control, "c.sock");
}

Test(config_files, a_missing_file) {
    cr_assert_str_eq(refused_flags("-c", "no\nfile"),
                     "no\\x0afile: cannot read the file: No such file or directory\n");
}

Test(config_files, too_large) {
    cleanup_close int fd = creat("large.yaml", 0600);
    cr_assert_eq(ftruncate(fd, 100 * MIB), 0);
    expect_contains(refused_flags("-c", "large.yaml"),
                    "large.yaml: too large: the limit is 32 MiB");
    expect_contains(refused_flags("-c", "/dev/zero"), "too large");

    cr_assert_eq(ftruncate(fd, 32 * MIB), 0);
    file_write("main.yaml", "include: large.yaml");
    expect_contains(refused_flags("-c", "main.yaml"), "large.yaml: too large");
}

Test(config_files, a_draft_stands_in_for_the_main_file) {
    make_folder("etc");
    file_write("etc/pool.yaml", "pools: {p: 2}");
    file_write("draft", "include: pool.yaml\ncontrol: c.sock\nlisteners: {a: {listen: 1, to: p}}");
    for (int exists = 0; exists < 2; exists++) {
        const struct config *config =
            loaded_flags("-c", "etc/main.yaml", "--check", "--replace", "./etc//main.yaml=draft");
        expect_in_scratch(config->control, "etc/c.sock");
        file_write("etc/main.yaml", "broken: [");
    }
}

Test(config_files, a_draft_stands_in_for_a_fragment_that_need_not_exist) {
    make_folder("etc");
    make_folder("etc/d");
    cr_assert_eq(symlink("etc", "link"), 0);
    file_write("etc/main.yaml", "include: ['{d,new}/*.{yaml,yml}', d/*.yml, ../etc/one.conf]");
    file_write("etc/d/m.yaml", "listeners: {m: {listen: 1, to: 2}}");
    file_write("etc/one.conf", "%s", "");
    file_write("draft", "listeners: {draft: {listen: unix:s, to: 2}}");
    const char *const cases[][3] = {{"etc/d/m.yaml=draft", "draft", "link/d/s"},
                                    {"link/d/a.yml=draft", "draft m", "etc/d/s"},
                                    {"etc/new/a.yaml=draft", "draft m", "etc/new/s"},
                                    {"etc/one.conf=draft", "m draft", "link/../etc/s"}};
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        const struct config *config =
            loaded_flags("-c", "link/main.yaml", "--check", "--replace", cases[i][0]);
        const struct listener_config *first = config->listeners,
                                     *last = first + config->listener_count - 1;
        cr_expect_str_eq(first == last ? first->name : format("%s %s", first->name, last->name),
                         cases[i][1]);
        expect_in_scratch(
            (first->name[0] == 'd' ? first : last)->listen->address.address.local.sun_path,
            cases[i][2]);
    }
    file_write("draft", "listeners: {m: {listen: 3, to: 2}}");
    expect_contains(
        refused_flags("-c", "etc/main.yaml", "--check", "--replace", "etc/d/n.yaml=draft"),
        "d/n.yaml:1:13: listener \"m\" is defined twice");
}

Test(config_files, a_draft_that_nothing_would_read_is_not_valid) {
    file_write("main.yaml", "include: '*.yml'\n" ANY_LISTENER);
    file_write("draft", "%s", "");
    const char *const cases[][2] = {{"a.yaml=draft", "cannot be checked"},
                                    {".a.yml=draft", "cannot be checked"},
                                    {"d/a.yml=draft", "cannot be checked"},
                                    {"a.yml=missing", "cannot read the draft missing"},
                                    {"a.yml", "PATH=DRAFT"}};
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        expect_contains(refused_flags("-c", "main.yaml", "--check", "--replace", cases[i][0]),
                        cases[i][1]);
    expect_contains(refused_flags("-c", "main.yaml", "--replace", "a.yml=draft"), "is for --check");
}
