/* The process as a whole. The main thread owns it, and it lasts until the exit. */
#pragma once

#include "control/control.h"
#include "daemon/stop.h"
#include "daemon/systemd.h"
#include "service/reload.h"

enum exit_status {
    EXIT_OK,
    EXIT_RUNTIME,
    EXIT_USAGE,
};

struct daemon {
    struct service service;
    struct control control;
    const struct flags *flags;
    char *const *argv;
    char *binary_path; /* where the program was at the first start; an upgrade runs what is there */

    int signal_fd;
    struct watch signal_watch;
    struct reload hangup; /* the reload that SIGHUP asks for */
    unsigned hangups_due;
    unsigned signalled_upgrades; /* under way or queued */

    struct watchdog watchdog;
    struct stop stop;
    struct upgrade *upgrade; /* the one under way */
    struct change start;
    void (*started)(struct daemon *daemon); /* may be NULL */
};

/* Everything but a configuration in force. Returns false after appending to `errors`. */
bool daemon_init(struct daemon *daemon, const struct threads_config *threads,
                 struct buffer *errors);

/* What `--check` does beyond loading. Takes over `config`; false after appending to `errors`. */
bool daemon_check(struct config *config, struct buffer *errors);

/* Puts the first plan in force, which takes effect once daemon_serve() runs the main loop. */
void daemon_publish(struct daemon *daemon, struct plan *plan);
enum exit_status daemon_serve(struct daemon *daemon);

/* All of the above, for a first start. Takes over `config`. */
enum exit_status daemon_start(struct daemon *daemon, struct config *config);

/* Waits a moment for the logs to be written; a reader that is stuck must not hold us up. */
void daemon_flush_logs(const struct daemon *daemon, nanos patience);
