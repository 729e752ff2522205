/* What the daemon tells systemd and takes from it. Without systemd, none of it does anything. */
#pragma once

#include "service/service.h"

/* A ping goes out only after a task has been through every loop, so a hung one stops the pings. */
struct watchdog {
    struct service *service;
    nanos interval;
    struct timer timer;
    struct tour tour;
};

/* Takes the sockets of socket activation. Returns false after appending to `errors`. */
bool systemd_take_sockets(struct bindings *bindings, struct buffer *errors);

/* Says READY, and starts the watchdog if systemd asks for one. */
void systemd_ready(struct watchdog *watchdog, struct service *service);

void systemd_status(const struct service *service);
void systemd_stopping(const struct shutdown_config *shutdown);
