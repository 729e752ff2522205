#include "control/location.h"

#include <criterion/criterion.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

static char runtime[] = "/tmp/culvert-location-XXXXXX";
static char folder[64];
static struct address address;

static void make_runtime(void) {
    cr_assert(mkdtemp(runtime));
    setenv("XDG_RUNTIME_DIR", runtime, 1);
    snprintf(folder, sizeof folder, "%s/culvert", runtime);
}

static void remove_runtime(void) {
    remove(folder);
    remove(runtime);
}

TestSuite(location, .init = make_runtime, .fini = remove_runtime);

Test(location, the_folder_is_made_only_on_request) {
    cr_expect_eq(control_user_location(&address, false), -ENOENT);
    cr_expect_eq(control_user_location(&address, true), 0);
    cr_expect_eq(control_user_location(&address, true), 0);
    cr_expect_eq(control_user_location(&address, false), 0);
    cr_assert_eq(strncmp(address.local.sun_path, folder, strlen(folder)), 0);
    cr_expect_str_eq(address.local.sun_path + strlen(folder), "/control.sock");
}

Test(location, a_folder_that_others_can_enter_is_refused) {
    cr_assert_eq(mkdir(folder, 0700), 0);
    cr_assert_eq(chmod(folder, 0710), 0);
    cr_expect_eq(control_user_location(&address, true), -EPERM);
}

Test(location, another_users_folder_is_refused) {
    cr_assert_eq(mkdir(folder, 0700), 0);
    if (chown(folder, geteuid() + 1, (gid_t)-1) < 0)
        cr_skip_test("only root can give a folder away");
    cr_expect_eq(control_user_location(&address, true), -EPERM);
}

Test(location, a_link_is_refused) {
    cr_assert_eq(symlink(runtime, folder), 0);
    cr_expect_eq(control_user_location(&address, true), -EPERM);
}

Test(location, without_a_usable_runtime_folder_it_is_per_user_in_tmp) {
    char expected[64];
    snprintf(expected, sizeof expected, "/tmp/culvert-%u/control.sock", geteuid());
    setenv("XDG_RUNTIME_DIR", "relative", 1);
    control_user_location(&address, false);
    cr_expect_str_eq(address.local.sun_path, expected);
    unsetenv("XDG_RUNTIME_DIR");
    control_user_location(&address, false);
    cr_expect_str_eq(address.local.sun_path, expected);
}

Test(location, a_path_too_long_for_a_socket_is_not_cut_short) {
    char path[128];
    snprintf(path, sizeof path, "%s/%070d", runtime, 0);
    setenv("XDG_RUNTIME_DIR", path, 1);
    cr_expect_eq(control_user_location(&address, true), -ENAMETOOLONG);
}
