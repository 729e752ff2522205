#include "pool/failover.h"

#include "pool/availability.h"
#include "pool/balance.h"
#include "pool/host_name.h"

/* Long enough for a few look-ups, and well within the time that clients wait. */
#define NAME_WAIT (10 * SECOND)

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

/* A hot standby passes too, and is drained for that reason. */
static void report_others_passing(const struct pool *pool) {
    for_each_server (server, pool->set) {
        const bool is_passing = failover_is_also_passing(server) && !server->drained;
        if (is_passing && !server->was_also_passing)
            log_warning("server %s/%s also passes its check; clients stay on %s", pool->name,
                        server->label, pool->active->label);
        server->was_also_passing = is_passing;
    }
}

static void on_election_due(struct timer *timer) {
    struct pool *pool = container_of(timer, struct pool, election);
    pthread_mutex_lock(&pool->lock);
    balance_settle(pool, loop_now(pool_loop(pool)));
    pthread_mutex_unlock(&pool->lock);
}

/* An address that has left the file may be about to come back as the answer for a new name. */
static bool awaits_name(const struct server *active) {
    struct pool *pool = active->pool;
    const nanos deadline = active->unlisted_at + NAME_WAIT;
    if (active->is_listed || active->has_moved || active->drained || active->health != HEALTH_UP ||
        loop_now(pool_loop(pool)) >= deadline)
        return false;
    for_each_server (server, pool->set) {
        if (!server_has_address(server) && !server->host_name->lookup.is_denied) {
            pool->election.fire = on_election_due;
            loop_set_timer(pool_loop(pool), &pool->election, deadline);
            return true;
        }
    }
    return false;
}

static void count_resized(struct pool *pool) {
    pool->resized_count = 0;
    const struct server *server;
    TAILQ_FOREACH (server, &pool->unlisted, link)
        pool->resized_count += server_is_resized_to(server, pool->active) ? server->active : 0;
}

void failover_elect(struct pool *pool) {
    struct server *old = pool->active;
    if (!pool_fails_over(pool)) {
        pool->active = NULL;
        return;
    }
    if (pool->users == 0) /* it lasts only for its connections */
        return;
    if (!old || !(availability_is_eligible(old) || awaits_name(old)))
        pool->active = first_up(pool);
    const nanos now = loop_now(pool_loop(pool));
    if (old && pool->active != old && old->health == HEALTH_UP && old->drain_ends <= now) {
        old->drain_starts = now;
        old->drain_ends = now + SWITCHOVER_TIME;
    }
    if (pool->active != old) {
        pool->switchover_ends = old ? old->drain_ends : pool->switchover_ends;
        if (pool->active) {
            pool->active->drain_starts = pool->active->drain_ends = 0;
            log_info("pool %s: the active server is now %s", pool->name, pool->active->label);
        }
        loop_post(pool_loop(pool), &pool->review);
    }
    count_resized(pool);
    report_others_passing(pool);
}
