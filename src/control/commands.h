/* The commands. Each answers its client, now or later. */
#pragma once

#include "control/control.h"

void commands_run(struct client *client);

/* In connection_list.c; `kill` too. */
void command_connections(struct client *client);

/* In drain.c; `enable` too. */
void command_drain(struct client *client);
