#pragma once

#include "connection/connection.h"

/* Acts on what the last reads and writes have shown: passes ends on, and closes when all is said.
 */
void relay_settle(struct connection *connection);
