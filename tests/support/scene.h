/* A daemon with something to operate on: the listener "front" before the pool "pair", whose
 * servers greet with "a" and "b" and then echo, and the echo listener "echo". */
#pragma once

#include "support/culvertd.h"

struct scene {
    struct culvertd *daemon;
    const char *front;
    const char *echo;
    const char *a;
    const char *b;
};

/* `more` is further top-level keys, or "". */
struct scene scene_start(const char *more);

/* Connects to "front", and returns the greeting of the server that it reached. */
char scene_connect(const struct scene *scene, int *fd);

/* Leaves `count` connections open to the server "a", and none to "b". */
void scene_hold_a(const struct scene *scene, int *fds, size_t count);

/* An open connection to "echo" from this address. */
int scene_echo_from(const struct scene *scene, const char *ip);
