#pragma once

#include "connection/connection.h"

/* Gives up on the server that a connection in STATE_CONNECTING is trying, and tries another. */
void dial_fail(struct connection *connection, int error);
