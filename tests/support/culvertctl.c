#include "support/culvertctl.h"

#include <regex.h>

#include "support/harness.h"

const char *culvertctl_command(const struct culvertd *daemon) {
    return format("'%s' -s %s", CULVERTCTL, daemon->control_path);
}

struct outcome culvertctl(const struct culvertd *daemon, const char *words, ...) {
    return run("%s %s", culvertctl_command(daemon), format_arguments(words));
}

const char *culvertctl_ok(const struct culvertd *daemon, const char *words, ...) {
    const char *line = format_arguments(words);
    const struct outcome outcome = culvertctl(daemon, "%s", line);
    cr_assert(outcome.status == 0 && !*outcome.errors, "culvertctl %s exited with %d:\n%s%s", line,
              outcome.status, outcome.output, outcome.errors);
    return outcome.output;
}

bool has_line(const char *text, const char *pattern) {
    regex_t regex;
    cr_assert(regcomp(&regex, pattern, REG_EXTENDED | REG_NEWLINE | REG_NOSUB) == 0, "%s", pattern);
    const bool found = regexec(&regex, text, 0, NULL, 0) == 0;
    regfree(&regex);
    return found;
}

void expect_line(const char *text, const char *pattern, ...) {
    const char *wanted = format_arguments(pattern);
    cr_assert(has_line(text, wanted), "nothing matches \"%s\" in:\n%s", wanted, text);
}

static const char *tmux(const char *arguments) {
    return run_ok("tmux -u -S %s %s", scratch_path("tmux.sock"), arguments);
}

void terminal_start(int width, int height, const char *command, ...) {
    /* In the foreground, so that it ends with the test. */
    process_start("env -u NO_COLOR LC_ALL=C.UTF-8 SHELL=/bin/sh tmux -D -u -f %s -S %s",
                  file_write(scratch_path("tmux.conf"), "set -g status off\n"),
                  scratch_path("tmux.sock"));
    wait_until_listening(unix_address("tmux.sock"));
    const char *script =
        file_write(scratch_path("terminal.sh"), "%s\necho \"exited with $?\"; cat\n",
                   format_arguments(command));
    tmux(format("new-session -d -x %d -y %d sh %s", width, height, script));
}

void terminal_resize(int width, int height) {
    tmux(format("resize-window -x %d -y %d", width, height));
}

void terminal_type(const char *keys) {
    tmux(format("send-keys %s", keys));
}

const char *terminal_screen(void) {
    return tmux("capture-pane -p");
}

const char *terminal_screen_with_styles(void) {
    return tmux("capture-pane -p -e");
}

const char *terminal_expect(const char *pattern, ...) {
    const char *wanted = format_arguments(pattern), *screen;
    eventually_or(has_line(screen = terminal_screen(), wanted), "nothing matches \"%s\" on:\n%s",
                  wanted, screen);
    return screen;
}
