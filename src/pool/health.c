#include "pool/health.h"

#include <stdio.h>

#include "pool/availability.h"
#include "pool/balance.h"
#include "pool/host_name.h"
#include "pool/probe.h"
#include "pool/slow_start.h"

/* Clients wait for first results, so those checks are only this far apart, within one window. */
#define FIRST_CHECK_GAP (500 * MICROSECOND)
#define FIRST_CHECK_WINDOW (500 * MILLISECOND)

/* A server that is up, but has just failed a check or a connect, is checked this much sooner. */
#define RECHECK_DIVISOR 4

/* All new clients of a failover pool wait for the check that follows a failed connect. */
#define FAILOVER_RECHECK_DELAY (250 * MILLISECOND)

#define CA_POLL_INTERVAL (20 * MILLISECOND)

static const struct check_config *check_of(const struct server *server) {
    return &pool_config(server->pool)->check;
}

/* Multiples of the golden ratio fall evenly across the interval, however many there are. */
static nanos next_delay(struct server *server) {
    const nanos interval = check_of(server)->interval;
    if (server->health == HEALTH_UP && server->contrary_results > 0)
        return interval / RECHECK_DIVISOR;
    if (server->has_phase || server->is_rising)
        return interval;
    server->has_phase = true;
    const uint32_t phase = server->id * 2654435769U;
    return (nanos)((double)interval * phase * 0x1p-32);
}

/* Clients no longer wait for a newcomer that must pass more checks. */
static void note_pass(struct server *server) {
    struct pool *pool = server->pool;
    pthread_mutex_lock(&pool->lock);
    const bool is_rising = server->is_newcomer && pool->up_count > 0;
    const bool has_changed = server->is_suspect || server->is_rising != is_rising;
    server->is_rising = is_rising;
    availability_clear_suspicion(server);
    if (has_changed)
        balance_update(server, loop_now(pool_loop(server->pool)));
    pthread_mutex_unlock(&pool->lock);
}

/* A first result counts at once, unless it would put an unproven server beside proven ones. */
static void count_result(struct server *server, bool healthy) {
    const struct check_config *check = check_of(server);
    const enum health seen = healthy ? HEALTH_UP : HEALTH_DOWN;
    if (healthy)
        note_pass(server);
    else
        server->check_failures++;
    const bool is_first = server->health == HEALTH_UNKNOWN && !(healthy && server->is_rising);
    if (seen != server->health && !is_first &&
        ++server->contrary_results < (healthy ? check->rise : check->fall))
        return;
    server->contrary_results = 0;
    server_set_health(server, seen, server->last_check);
}

static void check_in(struct server *server, nanos delay) {
    loop_set_timer(pool_loop(server->pool), &server->check_timer,
                   loop_now(pool_loop(server->pool)) + delay);
}

static void end_probe(struct server *server) {
    struct pools *pools = server->pool->pools;
    server->probe = NULL;
    pools->probe_count--;
    if (!TAILQ_EMPTY(&pools->checks_due))
        loop_post(pools->loop, &pools->start_checks);
}

static void on_result(struct server *server, enum probe_result result, const char *cause) {
    end_probe(server);
    server->checked_at = loop_now(pool_loop(server->pool));
    snprintf(server->last_check, sizeof server->last_check, "%s", cause);
    /* Clients wait for a first result, so that one cannot be put off. */
    if (result == PROBE_NO_VERDICT && (server->health != HEALTH_UNKNOWN || server->is_rising))
        log_warning_limited("cannot check server %s/%s: %s", server->pool->name, server->label,
                            cause);
    else
        count_result(server, result == PROBE_HEALTHY);
    check_in(server, next_delay(server));
}

/* Checks queue rather than take the descriptors that are kept for reloads and clients. */
static void start_due_checks(struct task *task) {
    struct pools *pools = container_of(task, struct pools, start_checks);
    struct server *server;
    while ((server = TAILQ_FIRST(&pools->checks_due)) &&
           pools->probe_count < pools->hooks->probe_limit(pools)) {
        TAILQ_REMOVE(&pools->checks_due, server, due_link);
        server->is_check_due = false;
        const struct tls_context *tls = server->pool->set->tls.checks;
        if (tls && !tls_context_is_loaded(tls)) {
            check_in(server, CA_POLL_INTERVAL);
            continue;
        }
        pools->probe_count++;
        server->probe = probe_start(server, on_result);
        if (!server->probe)
            on_result(server, PROBE_NO_VERDICT, "out of memory");
    }
}

static void on_check_due(struct timer *timer) {
    struct server *server = container_of(timer, struct server, check_timer);
    struct pools *pools = server->pool->pools;
    if (server_is_forgotten(server) && server->health != HEALTH_UNKNOWN) {
        server->checked = false; /* so that it needs a fresh result if it comes back */
        return;
    }
    server->is_check_due = true;
    TAILQ_INSERT_TAIL(&pools->checks_due, server, due_link);
    pools->start_checks.run = start_due_checks;
    start_due_checks(&pools->start_checks);
}

/* Such a server stands in for a host name that has no address. */
static void configure_unresolved(struct server *server) {
    const struct host_name *name = server->host_name;
    if (!name || !name->has_result)
        return;
    snprintf(server->last_check, sizeof server->last_check, "its name does not resolve: %s",
             name->error.length > 0 ? name->error.data
                                    : "no address of the family that `source` has");
    if (server->health != HEALTH_DOWN)
        log_warning("server %s/%s is down: %s", server->pool->name, server->label,
                    server->last_check);
    server->health = HEALTH_DOWN;
}

void health_configure(struct server *server, bool is_start) {
    const bool was_checked = server->checked;
    const bool is_new = server->health == HEALTH_UNKNOWN && !was_checked;
    server->checked = server_has_address(server) && check_of(server)->enabled;
    if (!server_has_address(server)) {
        server->is_newcomer = !is_start;
        configure_unresolved(server);
    } else if (!server->checked) {
        if (is_new && !is_start)
            slow_start_begin(server);
        server->health = HEALTH_UP;
        server->is_newcomer = server->is_rising = false;
        server->last_check[0] = '\0';
        availability_clear_suspicion(server);
    } else if (!was_checked) {
        server->health = HEALTH_UNKNOWN;
        server->is_newcomer = !is_start;
        availability_note_success(server);
    }
}

void health_recheck_suspects(struct task *task) {
    struct pool *pool = container_of(task, struct pool, recheck);
    const nanos delay = MIN(pool_config(pool)->check.interval / RECHECK_DIVISOR,
                            pool_fails_over(pool) ? FAILOVER_RECHECK_DELAY : NEVER);
    pthread_mutex_lock(&pool->lock);
    for (struct server *server; (server = TAILQ_FIRST(&pool->suspects));) {
        TAILQ_REMOVE(&pool->suspects, server, suspect_link);
        server->needs_recheck = false;
        if (server->checked && server->health == HEALTH_UP && server->check_timer.fire &&
            !server->probe && !server->is_check_due)
            loop_advance_timer(pool_loop(server->pool), &server->check_timer,
                               server->checked_at + delay);
    }
    pthread_mutex_unlock(&pool->lock);
}

void health_start(struct server *server, size_t position) {
    if (!server->checked || !check_of(server)->enabled || server->looping) {
        health_stop(server);
        return;
    }
    if (server->probe || server->is_check_due)
        return;
    const bool is_first = server->health == HEALTH_UNKNOWN && !server->is_rising;
    const nanos delay =
        is_first ? (nanos)position * FIRST_CHECK_GAP % FIRST_CHECK_WINDOW : next_delay(server);
    server->check_timer.fire = on_check_due;
    loop_advance_timer(pool_loop(server->pool), &server->check_timer,
                       loop_now(pool_loop(server->pool)) + delay);
}

void health_stop(struct server *server) {
    loop_set_timer(pool_loop(server->pool), &server->check_timer, NEVER);
    if (server->is_check_due)
        TAILQ_REMOVE(&server->pool->pools->checks_due, server, due_link);
    server->is_check_due = false;
    if (server->probe) {
        probe_cancel(server->probe);
        end_probe(server);
    }
}
