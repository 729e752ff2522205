/*
 * Many clients say goodbye and close without waiting for the answer: psql with TLS's close_notify,
 * others with QUIT. The answer then meets a closed socket and draws a reset, though nothing was
 * cut.
 */
#pragma once

#include "handler/relay.h"

/*
 * For a connection that is about to pass on a reset. It decides only what that is counted as, since
 * it goes by sizes and by the look of encrypted records.
 */
bool farewell_explains_reset(const struct connection *connection);
