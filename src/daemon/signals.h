/* Signals arrive as events on the main loop. */
#pragma once

#include "daemon/daemon.h"

/* Call it before there are threads. The signals stay blocked, and pending, through an upgrade. */
void signals_block(void);

/* `fd` is the signalfd that an upgrade has handed over, or -1 to open one. */
int signals_watch(struct daemon *daemon, int fd);

/* Starts to act on signals, those that came meanwhile too. */
void signals_enable(struct daemon *daemon);
