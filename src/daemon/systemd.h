/* What the daemon tells systemd and takes from it. Without systemd, none of it does anything. */
#pragma once

#include "service/service.h"

/* A ping goes out only after a task has been through every loop, so a hung one stops the pings. */
struct watchdog {
    struct service *service;
    nanos interval;
    struct timer timer;
    struct loop_visit visit;
};

/* Takes the sockets of socket activation. */
int systemd_take_sockets(struct listen_sockets *sockets, struct buffer *errors);

/* Logs each of those that the configuration in force does not use. */
void systemd_warn_of_unused(const struct service *service);

/* Says READY, and starts the watchdog if systemd asks for one. */
void systemd_ready(struct watchdog *watchdog, struct service *service);

void systemd_status(const struct service *service);
void systemd_stopping(const struct shutdown_config *shutdown);
