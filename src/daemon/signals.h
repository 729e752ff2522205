/* Signals arrive as events on the main loop. */
#pragma once

#include "daemon/daemon.h"

/* Call it before there are threads. The signals stay blocked, and pending, through an upgrade. */
void signals_block(void);

/* Opens the descriptor. Returns 0 or -errno. */
int signals_watch(struct daemon *daemon);

/* Starts to act on signals, those that came meanwhile too. */
void signals_enable(struct daemon *daemon);
