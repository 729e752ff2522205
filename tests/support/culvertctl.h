/* culvertctl, run plainly or on a terminal. It is always told which socket to use. */
#pragma once

#include "support/culvertd.h"

/* The shell's words that run it against this daemon. */
const char *culvertctl_command(const struct culvertd *daemon);

/* `culvertctl_ok` demands status 0 and nothing on standard error, and returns the output. */
printf_like(2, 3) struct outcome culvertctl(const struct culvertd *daemon, const char *words, ...);
printf_like(2, 3) const char *culvertctl_ok(const struct culvertd *daemon, const char *words, ...);

/* Demands a line that matches this extended regular expression. */
bool has_line(const char *text, const char *pattern);
printf_like(2, 3) void expect_line(const char *text, const char *pattern, ...);

/* The test's one terminal: a tmux server of its own, with a UTF-8 locale. */
printf_like(3, 4) void terminal_start(int width, int height, const char *command, ...);
void terminal_resize(int width, int height);
void terminal_type(const char *keys); /* as arguments of tmux send-keys */
const char *terminal_screen(void);
const char *terminal_screen_with_styles(void);

/* Waits for a line that matches, and returns the screen that had it. */
printf_like(1, 2) const char *terminal_expect(const char *pattern, ...);
