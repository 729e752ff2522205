/* The process as a whole. The main thread owns it, and it lasts until the exit. */
#pragma once

#include "daemon/stop.h"
#include "daemon/systemd.h"
#include "service/config_watch.h"
#include "upgrade/takeover.h"

enum exit_status {
    EXIT_OK,
    EXIT_RUNTIME,
    EXIT_USAGE,
};

struct daemon {
    struct service service;
    struct control control;
    const struct flags *flags;
    struct upgrades upgrades;
    struct takeover takeover;

    struct watch signal_watch;
    struct reload hangup; /* the reload that SIGHUP asks for */
    struct rerun hangups;
    struct config_watch config_watch;

    struct watchdog watchdog;
    struct stop stop;
    struct change start;
};

/* What `--check` does beyond loading. It takes over `config`. */
int daemon_check(struct config *config, struct buffer *errors);

/* Each runs the daemon to its end. The first takes over `config`. */
enum exit_status daemon_start(struct daemon *daemon, struct config *config);

/* After an upgrade's exec. `errors` says why `daemon->flags` is NULL, if it is. */
enum exit_status daemon_take_over(struct daemon *daemon, struct buffer *errors);
