#pragma once

#include "base/record.h"
#include "connection/connection.h"

/* Records a connection that is ending: in the access log if that is on, and as a debug message. */
void access_log_write(const struct connection *connection, enum counter_id reason);

/* The fields about TLS, which `connections` has too. A connection without it gets none. */
void access_log_put_tls(struct record *record, const struct connection *connection);

/* `source`, likewise. It takes a system call. */
void access_log_put_source(struct record *record, const struct connection *connection);
