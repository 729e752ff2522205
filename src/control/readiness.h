/* Whether a load balancer or a floating address should send clients here. Main loop only. */
#pragma once

struct service;

enum readiness {
    READY,
    READY_STOPPING,
    READY_NO_SERVER,
    READY_NO_SUCH_POOL,
};

/* With a NULL `pool_name` it asks only about the daemon. It takes constant time. */
enum readiness readiness_check(const struct service *service, const char *pool_name);

const char *readiness_text(enum readiness readiness);
