/* Control clients that misbehave hold up neither traffic nor each other. */
#include <sys/stat.h>

#include "support/harness.h"
#include "support/scene.h"

#define CROWD 400 /* more than the daemon keeps */

static void expect_unhindered(const struct scene *scene) {
    const double started = now_seconds();
    close(scene_echo_from(scene, "127.0.0.1"));
    cr_assert_eq(stat_number(scene->daemon, "pid"), scene->daemon->process->pid);
    /* Long enough for a loaded machine, and shorter than any wait for the others to time out. */
    cr_assert_lt(now_seconds() - started, 4);
}

SystemTest(control_clients, socat_works_and_the_mode_is_0660) {
    const struct scene scene = scene_start("");
    for (const char *const *line = STRINGS("stats\\n", " stats \\r\\n", "stats"); *line; line++) {
        const char *reply = run_ok("printf '%s' | socat -t %d - UNIX-CONNECT:%s", *line,
                                   PATIENCE_SECONDS, scene.daemon->control_path);
        cr_assert_eq(count_occurrences(reply, "\n"), 1);
        cr_assert(json_at(json_loads(reply, 0, NULL), "totals"), "%s", reply);
    }
    struct stat status;
    cr_assert_eq(stat(scene.daemon->control_path, &status), 0);
    cr_assert_eq(status.st_mode & 0777, 0660);
}

SystemTest(control_clients, a_slow_one_is_served_in_the_end) {
    const struct scene scene = scene_start("");
    const int slow = client_connect(scene.daemon->control_address);
    for (const char *byte = "blocks\n"; *byte; byte++) {
        expect_unhindered(&scene);
        send_bytes(slow, byte, 1);
    }
    cr_assert(json_at(control_receive(slow), "blocks"));
}

SystemTest(control_clients, a_silent_crowd_locks_nobody_out) {
    const struct scene scene = scene_start("");
    for (int i = 0; i < CROWD; i++)
        client_connect(scene.daemon->control_address);
    expect_unhindered(&scene);
    expect_quiet(scene.daemon);
}

SystemTest(control_clients, one_that_does_not_read_a_long_reply) {
    const struct scene scene = scene_start("");
    for (int i = 0; i < 800; i++)
        client_connect(scene.echo);
    expect_stat(scene.daemon, "totals.active", 800);
    const int stuck = control_send(scene.daemon, "connections");
    const int late = control_send(scene.daemon, "connections");
    cr_assert_eq(recv(stuck, &(char){0}, 1, MSG_PEEK), 1);
    cr_assert_eq(recv(late, &(char){0}, 1, MSG_PEEK), 1);
    expect_unhindered(&scene);
    close(stuck);
    cr_assert_eq(json_array_size(json_at(control_receive(late), "connections")), 800);
}

SystemTest(control_clients, those_that_leave_before_the_reply) {
    const struct scene scene = scene_start("");
    const char *const *requests =
        STRINGS("stats", "connections", "kill id=999999", "metrics", "reload --dry-run");
    for (int round = 0; round < 20; round++)
        for (const char *const *request = requests; *request; request++)
            close(control_send(scene.daemon, *request));
    expect_unhindered(&scene);
}

SystemTest(control_clients, garbage_gets_an_error) {
    const struct scene scene = scene_start("");
    for (uint64_t seed = 1; seed <= 100; seed++) {
        char garbage[64];
        payload_peek(&(struct payload){.seed = seed}, garbage, sizeof garbage);
        *(char *)(memchr(garbage, '\n', sizeof garbage) ?: garbage + sizeof garbage - 1) = '\n';
        const int fd = client_connect(scene.daemon->control_address);
        send_bytes(fd, garbage, sizeof garbage);
        cr_assert(*json_text_at(control_receive(fd), "error"));
    }
    expect_unhindered(&scene);
}

SystemTest(control_clients, a_request_is_never_cut_short_and_obeyed) {
    const struct scene scene = scene_start("");
    const int spared = scene_echo_from(&scene, "127.0.0.1");
    static const char with_nul[] = "kill listener=echo\0 --dry-run\n";
    int fd = client_connect(scene.daemon->control_address);
    send_bytes(fd, with_nul, sizeof with_nul - 1);
    expect_contains(receive_line(fd), "\"error\"");

    fd = control_send(scene.daemon, format("kill listener=echo %2000s", "--dry-run"));
    expect_contains(receive_line(fd), "1024");
    expect_echo(spared, "still here");
}

SystemTest(control_clients, an_endless_line_is_refused_early) {
    const struct scene scene = scene_start("");
    const size_t size = 64 * MIB;
    const int fd = client_connect(scene.daemon->control_address);
    const int result = try_send(fd, memset(allocate(size), 'x', size), size);
    cr_assert(result == -EPIPE || result == -ECONNRESET, "sending gave %d", result);
    expect_unhindered(&scene);
}
