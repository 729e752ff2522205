/* The default control sockets. Each test has a /run of its own, so no real daemon is in reach. */
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "support/harness.h"

#define USER_FOLDER "/run/user"
#define USER_SOCKET USER_FOLDER "/culvert/control.sock"
#define SERVICE_SOCKET "/run/culvert/control.sock"
#define AS_USER "env XDG_RUNTIME_DIR=" USER_FOLDER
#define AS_SERVICE AS_USER " RUNTIME_DIRECTORY=/run/culvert"

static void use_private_run(void) {
    if (unshare(CLONE_NEWNS) < 0)
        cr_skip_test("needs root, for a mount namespace: %s", strerror(errno));
    cr_assert(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0 &&
                  mount("tmpfs", "/run", "tmpfs", 0, NULL) == 0,
              "mount: %s", strerror(errno));
    /* Copies, since the build tree may be closed to other users. */
    run_ok("mkdir /run/culvert " USER_FOLDER " && install -m 755 '%s' '%s' /run", CULVERTD,
           CULVERTCTL);
}

static struct process *start_daemon(const char *as) {
    struct process *daemon = process_start("%s /run/culvertd --echo 0", as);
    eventually_or(strstr(file_read(daemon->errors_path), " ready"), "culvertd did not start:\n%s",
                  file_read(daemon->errors_path));
    return daemon;
}

static void stop_daemon(struct process *daemon) {
    process_signal(daemon, SIGTERM);
    cr_assert_eq(process_wait(daemon).status, 0);
}

static void expect_found(const char *as, const struct process *daemon, const char *path) {
    const struct outcome outcome = run("%s /run/culvertctl --json stats", as);
    cr_assert_str_eq(outcome.errors, format("culvertctl: using %s\n", path), "%s", outcome.errors);
    cr_assert_eq(json_number_at(json_loads(outcome.output, 0, NULL), "pid"), daemon->pid);
}

SystemTest(locations, the_users_daemon_comes_before_the_service) {
    use_private_run();
    struct process *own = start_daemon(AS_USER);
    cr_assert_neq(access(SERVICE_SOCKET, F_OK), 0);
    struct process *service = start_daemon(AS_SERVICE);
    expect_found(AS_USER, own, USER_SOCKET);

    process_freeze(own);
    cr_assert_eq(run(AS_USER " /run/culvertctl --timeout 200ms stats").status, 1);
    process_kill(own);
    expect_found(AS_USER, service, SERVICE_SOCKET);

    stop_daemon(service);
    const struct outcome outcome = run(AS_USER " /run/culvertctl stats");
    cr_assert_eq(outcome.status, 1);
    expect_contains(outcome.errors, USER_SOCKET ": Connection refused");
    expect_contains(outcome.errors, SERVICE_SOCKET ": No such file");
}

SystemTest(locations, a_second_daemon_warns_and_leaves_the_firsts_socket) {
    use_private_run();
    struct process *first = start_daemon(AS_USER), *second = start_daemon(AS_USER);
    expect_contains(file_read(second->errors_path), " warning ");
    stop_daemon(second);
    expect_found(AS_USER, first, USER_SOCKET);
    stop_daemon(first);
}

SystemTest(locations, a_folder_open_to_others_is_used_by_neither) {
    use_private_run();
    run_ok("mkdir -m 777 " USER_FOLDER "/culvert");
    struct process *daemon = start_daemon(AS_USER);
    expect_contains(file_read(daemon->errors_path), " warning ");
    stop_daemon(daemon);

    const struct server planted = server_listen("unix:" USER_SOCKET);
    expect_contains(run(AS_USER " /run/culvertctl stats").errors, "only you own");
    cr_assert_not(server_has_client(&planted));
}

SystemTest(locations, without_a_runtime_folder_it_is_in_tmp) {
    use_private_run();
    /* A /tmp of its own too, with the scratch folder back in its place. */
    const char *scratch = scratch_folder();
    cr_assert(mount(scratch, USER_FOLDER, NULL, MS_BIND, NULL) == 0 &&
                  mount("tmpfs", "/tmp", "tmpfs", 0, NULL) == 0 && mkdir(scratch, 0700) == 0 &&
                  mount(USER_FOLDER, scratch, NULL, MS_BIND, NULL) == 0,
              "mount: %s", strerror(errno));
    const char *as = "env -u XDG_RUNTIME_DIR -u TSAN_OPTIONS"; /* which names a hidden file */
    struct process *daemon = start_daemon(as);
    expect_found(as, daemon, format("/tmp/culvert-%u/control.sock", geteuid()));
    stop_daemon(daemon);
    cr_assert_eq(umount2("/tmp", MNT_DETACH), 0);
}
