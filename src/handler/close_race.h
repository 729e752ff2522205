/*
 * Many clients close without waiting for the answer to their last message: psql after TLS's
 * close_notify, others after QUIT. The answer then meets a closed socket and draws a reset, though
 * nothing was cut.
 */
#pragma once

#include "handler/relay.h"

/*
 * For a connection that is about to pass on a reset. It decides only what that is counted as, since
 * it goes by sizes and by the look of encrypted records.
 */
bool close_race_explains_reset(const struct connection *connection);
