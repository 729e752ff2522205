/* Steering the part of an upgrade that follows the exec, in a daemon started with the option
 * `steer_takeover`. The rehearsal is left alone. */
#pragma once

#include "support/control.h"
#include "support/preload/takeover.h"

/* Leaves one of the orders in preload/takeover.h. */
void takeover_order(const char *order);

/* Whether any upgrade has got as far as the exec, and so has paused traffic. */
bool takeover_began(void);

/* Asks for an upgrade, and returns the request once the new image is stopped before its main():
 * the rehearsal has passed, and traffic is paused. */
int takeover_hold(const struct culvertd *daemon);

/* Lets it go on, and returns the reply. */
json_t *takeover_release(const struct culvertd *daemon, int request);
