/*
 * An unfinished TLS handshake lives in OpenSSL and cannot be written down. So before an upgrade no
 * new one begins, and those under way get HANDSHAKE_GRACE to finish, while all other traffic runs.
 */
#pragma once

#include "connection/worker.h"

struct handshake_hold {
    void (*done)(struct handshake_hold *hold); /* on `loop`; the hold lasts until it is released */

    struct workers *workers;
    struct loop *loop;
    struct loop_visit visit;
    struct timer next_look;
    nanos deadline;
    size_t under_way;
};

void handshake_hold_start(struct handshake_hold *hold, struct workers *workers, struct loop *loop);

/* The same at once, for workers that are parked and have none under way. */
void handshake_hold_parked(struct workers *workers);

void handshake_hold_release(struct workers *workers);
