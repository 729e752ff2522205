/* Requests on a daemon's control socket, and ways into the replies.
 *
 * A path is steps joined by dots. In an array, a step is an index or an element's "name":
 * "totals.closed.idle", "listeners.front.active", "servers.0.state". */
#pragma once

#include <jansson.h>

#include "support/culvertd.h"
#include "support/wait.h"

#define cleanup_json cleanup(json_decrefp)

/* The reply, which is the caller's. `control_ok` demands success; `control_error` demands a
 * refusal and returns its text. */
printf_like(2, 3) json_t *control(const struct culvertd *daemon, const char *request, ...);
printf_like(2, 3) json_t *control_ok(const struct culvertd *daemon, const char *request, ...);
printf_like(2, 3) const
    char *control_error(const struct culvertd *daemon, const char *request, ...);

/* The same in two halves, for a request that takes a while. */
int control_send(const struct culvertd *daemon, const char *request);
json_t *control_receive(int fd);

/* What lies at a path, borrowed from `root`. All but json_at demand that it is there. */
json_t *json_at(json_t *root, const char *path);
long json_number_at(json_t *root, const char *path); /* true and false count as 1 and 0 */
const char *json_text_at(json_t *root, const char *path);

/* The first element of `array` whose `key` is this text, or NULL. */
json_t *json_find(json_t *array, const char *key, const char *text);

/* One value from a fresh `stats`. */
printf_like(2, 3) long stat_number(const struct culvertd *daemon, const char *path, ...);
printf_like(2, 3) const char *stat_text(const struct culvertd *daemon, const char *path, ...);

/* Waits until a number in `stats` has this value. */
#define expect_stat(daemon, path, value)                                                           \
    do {                                                                                           \
        long stat_seen;                                                                            \
        eventually_or((stat_seen = stat_number(daemon, "%s", path)) == (long)(value),              \
                      "%s is %ld, not %ld", path, stat_seen, (long)(value));                       \
    } while (0)

/* The entry in `servers` with this address, and its state. */
json_t *server_entry(const struct culvertd *daemon, const char *address);
void expect_server_state(const struct culvertd *daemon, const char *address, const char *state);
