/* Daemons whose one pool has a health check. `keys` are the check's, in flow style. */
#pragma once

#include "support/culvertd.h"

/* Checks `server` as often as it can, and believes each result. `pool_keys` may be "". */
struct culvertd *checker_start(const char *server, const char *pool_keys, const char *keys);

/* The present result, as "up: CAUSE" or "down: CAUSE". */
const char *checker_result(const struct culvertd *daemon);
void expect_check_result(const struct culvertd *daemon, const char *part); /* waits for it */

/* The result of a single check that never times out, once its connection is closed. Any name
 * under .test that `server` has stands for 127.0.0.1. */
const char *check_once(const char *server, const char *pool_keys, const char *keys);

/* One of this network namespace's TCP counters, such as "OutRsts". */
long tcp_counter(const char *name);

/* Waits until this many more connects were begun in this network namespace. */
void wait_for_checks(long count);
