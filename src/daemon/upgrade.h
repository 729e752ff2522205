/*
 * The old image's half of an upgrade: rehearse the new program, stop accepting, park the workers,
 * write the state, and exec in place. resume.h has the other half. If any step fails, the daemon
 * serves on as it was.
 */
#pragma once

#include "daemon/daemon.h"

/* `client`, which may be NULL, gets the outcome. */
void upgrade_start(struct daemon *daemon, struct client *client);

void upgrade_note_exit(struct daemon *daemon, pid_t child, int status);

/* For a daemon that exits meanwhile. */
void upgrade_abandon(const struct daemon *daemon);

/* Logs the cause, given as lines, and tells `client` if there is one. */
void upgrade_report_failure(struct client *client, const char *cause);
