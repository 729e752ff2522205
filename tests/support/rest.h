/* What must hold of a daemon once its connections are gone. */
#pragma once

#include "support/culvertd.h"

/* Notes how many descriptors it has besides its listeners. Starting it does this; call it again
 * after a reload that opens something for good, such as an access log. */
void rest_take_baseline(struct culvertd *daemon);

/* Waits until it has no more descriptors than at the baseline. */
void expect_no_more_descriptors(const struct culvertd *daemon);

/* Waits until it has no connection, buffer or pipe, its counters add up, its descriptors are back
 * at the baseline, and it is quiet. */
void expect_at_rest(const struct culvertd *daemon);

/* Waits for a stretch in which no boss or worker loop turns. Unless it has servers to check or
 * resolve, the main loop must be still too and the process use next to no CPU. */
void expect_quiet(const struct culvertd *daemon);
