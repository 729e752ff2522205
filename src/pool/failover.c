#include "pool/failover.h"

#include "pool/availability.h"

/* One without a first result is waited for, or the order of the file would be a race. */
static struct server *first_up(const struct pool *pool) {
    for (int backup = false; backup <= true; backup++)
        for_each_server (server, pool->set)
            if (server->backup == backup && availability_is_eligible(server) &&
                server->availability != SERVER_IN_RESERVE)
                return server->health == HEALTH_UP ? server : NULL;
    return NULL;
}

static bool is_same_host(const struct member *a, const struct member *b) {
    return a->source == b->source && a->is_alias != b->is_alias &&
           strcmp(a->host ?: "", b->host ?: "") == 0;
}

bool failover_is_also_passing(const struct server *server) {
    const struct server *active = server->pool->active;
    return active && active != server && server->checked && server->health == HEALTH_UP &&
           server->member && active->member && !is_same_host(server->member, active->member);
}

static void report_others_passing(const struct pool *pool) {
    for_each_server (server, pool->set) {
        const bool is_passing = failover_is_also_passing(server);
        if (is_passing && !server->was_also_passing)
            log_warning("server %s/%s also passes its check; clients stay on %s", pool->name,
                        server->label, pool->active->label);
        server->was_also_passing = is_passing;
    }
}

void failover_elect(struct pool *pool) {
    struct server *old = pool->active;
    if (!pool_fails_over(pool)) {
        pool->active = NULL;
        return;
    }
    if (pool->users == 0) /* it lasts only for its connections */
        return;
    if (!old || !availability_is_eligible(old))
        pool->active = first_up(pool);
    const nanos now = loop_now(pool->pools->loop);
    if (old && pool->active != old && old->health == HEALTH_UP && old->drain_ends <= now) {
        old->drain_starts = now;
        old->drain_ends = now + SWITCHOVER_TIME;
    }
    if (pool->active != old) {
        if (pool->active) {
            pool->active->drain_starts = pool->active->drain_ends = 0;
            log_info("pool %s: the active server is now %s", pool->name, pool->active->label);
        }
        loop_post(pool->pools->loop, &pool->review);
    }
    report_others_passing(pool);
}
