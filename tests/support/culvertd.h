/* The daemon under test: the real binary, with its file and control socket in the scratch folder.
 * Write `listen: 0` for a free port, and ask culvertd_address which one it became. */
#pragma once

#include "support/process.h"

struct culvertd_options {
    struct process_options process;
    const char *binary;  /* instead of the build tree's */
    const char *wrapper; /* a command that execs it, such as "taskset -c 0" */
    const char *flags;   /* as for the shell */
    const char *hosts;   /* a hosts file's text; nss_wrapper answers getaddrinfo() from it */
    const char *control; /* the socket that the file names; no flag then overrides it */
    bool steer_takeover; /* see takeover.h */
    bool no_wait;        /* return at once, without waiting until it is ready */
};

struct culvertd {
    struct process *process;
    const char *config_path;
    const char *control_path;
    const char *control_address; /* for client_connect */
    const char *hosts_path;

    long resting_descriptors; /* see rest.h */
    bool checked;             /* its exit has been judged */
    struct culvertd *next;
};

/* More of the `tuning` keys, in flow style, for every file that the test writes from now on. */
void culvertd_set_tuning(const char *keys);

/* Each returns once the daemon is ready. */
printf_like(1, 2) struct culvertd *culvertd_start(const char *yaml, ...);
printf_like(2, 3) struct culvertd *culvertd_start_with(const struct culvertd_options *options,
                                                       const char *yaml, ...);
printf_like(1, 2) struct culvertd *culvertd_start_flags(const char *flags, ...); /* no file */

/* One listener, "front", before `to`. `keys` are more of its keys in flow style, or "":
 * "timeouts: {idle: 1s}, on_idle: log". */
struct culvertd *culvertd_start_proxy(const char *to, const char *keys);

void culvertd_wait_until_ready(struct culvertd *daemon);

/* Where to connect to a listener: its first address, with loopback in place of a wildcard. */
const char *culvertd_address(const struct culvertd *daemon, const char *listener);

char *culvertd_log(const struct culvertd *daemon);
size_t culvertd_log_count(const struct culvertd *daemon, const char *text);
void culvertd_expect_log(const struct culvertd *daemon, const char *text); /* waits for it */

/* `rewrite` only replaces the file. `reload` also applies it, which must work. */
printf_like(2, 3) void culvertd_rewrite(const struct culvertd *daemon, const char *yaml, ...);
printf_like(2, 3) void culvertd_reload(const struct culvertd *daemon, const char *yaml, ...);
void culvertd_set_hosts(const struct culvertd *daemon, const char *hosts);

void culvertd_signal(const struct culvertd *daemon, int signal);

/* Waits for the exit, demands that no sanitizer spoke, and returns the status. A test that ends
 * a daemon itself calls this; any other exit fails the test. */
int culvertd_wait(struct culvertd *daemon);

/* SIGTERM, and the status must be 0. */
void culvertd_stop(struct culvertd *daemon);

void culvertd_finish_all(void);
void culvertd_print_logs(const char *test_name);
