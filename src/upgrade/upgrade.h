/*
 * The old image's half of an upgrade: rehearse the new program, get ready all that it will need,
 * and only then stop accepting, park the workers, write the state and exec in place. takeover.h has
 * the other half. If any step fails, the daemon serves on as it was.
 */
#pragma once

#include "control/control.h"

/* The daemon fills in the first group. */
struct upgrades {
    struct service *service;
    struct control *control;
    char *const *argv;
    char *program; /* where it was at the first start; an upgrade runs what is there */
    int signal_fd;
    const struct rerun *signalled_reloads;

    struct upgrade *current;
    unsigned signalled; /* under way or queued */
};

/* `client`, which may be NULL, gets the outcome. */
void upgrade_start(struct upgrades *upgrades, struct client *client);

void upgrade_note_exit(struct upgrades *upgrades, pid_t child, int status);

/* For a daemon that exits meanwhile. */
void upgrade_abandon(const struct upgrades *upgrades);

/* Logs the outcome and its cause, given as lines, and tells `client` if there is one. */
#define UPGRADE_FAILED "upgrade failed, and version " PACKAGE_VERSION " serves on"
void upgrade_report_failure(struct client *client, const char *outcome, const char *cause);
