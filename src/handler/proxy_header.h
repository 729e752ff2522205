#pragma once

#include "connection/connection.h"

/* An untrusted peer's stream starts anew inside TLS, and must not start with a header there either.
 */
int proxy_header_filter_again(struct connection *connection);
