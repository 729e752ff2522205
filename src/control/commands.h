/* The commands. Each answers its client, now or later. */
#pragma once

#include "control/control.h"

void commands_run(struct client *client);

/* In census.c. */
void command_connections(struct client *client);
void command_kill(struct client *client);

/* In drain.c. */
void command_drain(struct client *client);
void command_enable(struct client *client);
