/* The socket towards a connection's server: its port, its options and its source address. */
#pragma once

#include "connection/connection.h"
#include "pool/source_address.h"

/* Starts to connect. The caller closes the server's channel, also after a failure. */
int server_socket_open(struct connection *connection, const struct source_choice *source);
