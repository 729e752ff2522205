#pragma once

#include "connection/connection.h"

/* Records a connection that is ending: in the access log if that is on, and as a debug message. */
void access_log_write(const struct connection *connection, enum counter_id reason);
