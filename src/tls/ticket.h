/*
 * The keys that seal session tickets. The process has one set, which lasts through reloads and
 * upgrades and never reaches a disk. Any thread may call these.
 */
#pragma once

#include <openssl/types.h>

#include "base/clock.h"
#include "base/state.h"

/* A key seals tickets for this long, and opens them for TICKET_LIFETIME more. */
#define TICKET_KEY_PERIOD HOUR
#define TICKET_LIFETIME (2 * HOUR)

/* Has the context's tickets sealed with these keys. Returns whether that worked. */
bool ticket_keys_attach(SSL_CTX *context);

/* Erases the keys whose tickets have all expired. Tickets are issued and opened as of `now`. */
void ticket_keys_advance(nanos now);

void ticket_keys_save(struct state_writer *writer);
int ticket_keys_restore(const struct state_reader *reader);
