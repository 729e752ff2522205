#include "control/readiness.h"

#include "service/service.h"

/*
 * A server that is full counts, since clients wait for it. So does an unchecked one that is
 * failing: only a client can show that it works again.
 */
static bool takes_clients(struct pool *pool) {
    pthread_mutex_lock(&pool->lock);
    const bool has_server = pool_fails_over(pool) ? pool->active != NULL : pool->up_count > 0;
    pthread_mutex_unlock(&pool->lock);
    return has_server;
}

enum readiness readiness_check(const struct service *service, const char *pool_name) {
    struct pool *pool = pool_name ? pools_find(&service->pools, pool_name) : NULL;
    if (pool_name && (!pool || pool->is_removed))
        return READY_NO_SUCH_POOL;
    if (service->is_stopping)
        return READY_STOPPING;
    return !pool || takes_clients(pool) ? READY : READY_NO_SERVER;
}

const char *readiness_text(enum readiness readiness) {
    static const char *const texts[] = {
        [READY] = "ready",
        [READY_STOPPING] = "stopping",
        [READY_NO_SERVER] = "no server of the pool is up",
        [READY_NO_SUCH_POOL] = "no such pool",
    };
    return texts[readiness];
}
