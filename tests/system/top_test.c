/* `culvertctl top`, in tmux. */
#include "support/culvertctl.h"
#include "support/harness.h"
#include "support/scene.h"

#define COLOUR "\033\\[3[1-7]m"

static void start_top(const struct culvertd *daemon, const char *environment) {
    terminal_start(80, 24, "%s %s top", environment, culvertctl_command(daemon));
    terminal_expect("^culvertd .* pid %d,", daemon->process->pid);
}

static void quit_top(void) {
    terminal_type("q");
    cr_assert_null(strstr(terminal_expect("^exited with 0"), "LISTENER"));
}

SystemTest(top, shows_every_part_at_80_by_24_and_follows_a_resize) {
    const struct scene scene = scene_start("");
    for (int i = 0; i < 30; i++)
        scene_echo_from(&scene, "127.0.0.9");
    traffic_start(scene.echo, 1, 1);
    start_top(scene.daemon, "");

    for (const char *const *line =
             STRINGS("^in/s .*█.* [0-9.]+[KM]iB .*rejected/s", "^echo +3[1-9] +[0-9.]+[KM]iB ",
                     format("^pair/%s +0 .* up", scene.b), "^worker-1 +[0-9]+ .* [0-9]+%$",
                     "^127.0.0.9 +30 +0B +0B$", "^CONNECTION \\([0-9] of 3.\\).*\n127.0.0.1:.*iB ");
         *line; line++)
        terminal_expect("%s", *line);
    cr_assert(has_line(terminal_screen_with_styles(), COLOUR));

    terminal_resize(132, 60);
    terminal_expect("^CONNECTION {30,}ID");
    terminal_resize(10, 3);
    terminal_expect("^active");
    terminal_resize(80, 24);
    terminal_expect("^CONNECTION \\([0-9] of 3.\\).*STALLED$");
    quit_top();
}

SystemTest(top, suits_a_plain_terminal) {
    const struct scene scene = scene_start("");
    scene_echo_from(&scene, "127.0.0.1");
    start_top(scene.daemon, "LC_ALL=C NO_COLOR=1");
    cr_assert_not(has_line(terminal_expect("^active +##"), "[^ -~]"));
    cr_assert_not(has_line(terminal_screen_with_styles(), COLOUR));
    quit_top();
}

SystemTest(top, outlasts_an_upgrade_and_a_restart) {
    const struct scene scene = scene_start("");
    start_top(scene.daemon, "");
    control_ok(scene.daemon, "upgrade");
    const int fd = scene_echo_from(&scene, "127.0.0.7");
    terminal_expect("^127.0.0.7 +1 ");
    close(fd);

    culvertd_stop(scene.daemon);
    terminal_expect("cannot reach culvertd");
    struct process *next =
        process_start("'%s' --echo 0 --control %s", CULVERTD, scene.daemon->control_path);
    terminal_expect("pid %d,.*\nactive", next->pid);
    quit_top();
}

SystemTest(top, says_so_and_still_quits_while_the_daemon_hangs) {
    const struct scene scene = scene_start("");
    start_top(scene.daemon, "");
    process_freeze(scene.daemon->process);
    terminal_expect("waiting for culvertd|no reply from");
    quit_top();
    culvertd_signal(scene.daemon, SIGCONT);
}

SystemTest(top, a_wrong_socket_is_reported_at_the_prompt) {
    terminal_start(200, 24, "'%s' -s %s top", CULVERTCTL, scratch_path("none.sock"));
    expect_contains(terminal_expect("^exited with 1"), "is culvertd running?");
}
