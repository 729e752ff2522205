/*
 * The relay's part in kernel forwarding. It offers a connection that lasts, and once the kernel has
 * taken it, copies what the program sees into the channels. So the relay's timeouts, endings and
 * counters work as they do on sockets.
 */
#pragma once

#include "handler/relay.h"

/* For a connection with `offload: true`, each time that it has read bytes. */
void offloaded_note_traffic(struct connection *connection);

/* Brings the channels up to date, and returns whether the kernel forwards it. It closes nothing. */
bool offloaded_refresh(struct connection *connection);

/* Whether a peer has sent bytes that `side` has not acknowledged, or may have some waiting. */
bool offloaded_has_undelivered(const struct connection *connection, enum side side);

/* Whether the client reset it after its FIN, losing none of its bytes and `most` of the reply. */
bool offloaded_client_has_left(const struct connection *connection, uint32_t most);

/* For a paced drain. Returns whether a request of the client's has been held back. */
bool offloaded_hold_requests(struct connection *connection, bool holds);

/* Before its sockets close. Returns whether they may do so in order. */
bool offloaded_close(struct connection *connection, bool orderly);

void offloaded_save(const struct connection *connection, struct state_writer *writer, uint8_t tag);
int offloaded_restore(struct connection *connection, struct state_record record,
                      const struct state_reader *reader);
