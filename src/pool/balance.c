#include "pool/balance.h"

#include "pool/availability.h"
#include "pool/failover.h"
#include "pool/rendezvous.h"

static bool was_tried(const struct server_request *request, const struct server *server) {
    for (unsigned i = 0; i < request->tried_count; i++)
        if (request->tried[i] == server)
            return true;
    return false;
}

static bool is_candidate(const struct server *server, const struct server_request *request) {
    return server->availability == SERVER_READY && !was_tried(request, server);
}

static struct server *first_ready(const struct pool *pool) {
    return pool->ready.least ? container_of(pool->ready.least, struct server, ready_node) : NULL;
}

static struct server *first_untried(struct pool *pool, const struct server_request *request) {
    struct server *skipped[ARRAY_SIZE(request->tried)];
    size_t skipped_count = 0;
    struct server *server;
    while ((server = first_ready(pool)) && was_tried(request, server)) {
        heap_remove(&pool->ready, &server->ready_node);
        skipped[skipped_count++] = server;
    }
    while (skipped_count > 0)
        availability_update(skipped[--skipped_count]);
    return server;
}

/* A client waits for its own server's first result: going elsewhere would break stickiness. */
static enum answer choose_by_hash(struct pool *pool, const struct server_request *request,
                                  struct server **choice) {
    *choice = rendezvous_winner(pool->set, &request->client);
    if (*choice && (*choice)->availability == SERVER_BUSY && (*choice)->health == HEALTH_UNKNOWN)
        return ANSWER_WAIT;
    if (*choice && !is_candidate(*choice, request))
        *choice = first_untried(pool, request)
                      ? rendezvous_among(pool->set, &request->client, is_candidate, request)
                      : NULL;
    return *choice ? ANSWER_GRANTED : ANSWER_NONE;
}

static enum answer choose_primary(struct pool *pool, const struct server_request *request,
                                  struct server **choice) {
    enum answer answer = ANSWER_NONE;
    if (pool_config(pool)->balance == BALANCE_SOURCE_HASH)
        answer = choose_by_hash(pool, request, choice);
    else if ((*choice = first_untried(pool, request)))
        answer = ANSWER_GRANTED;
    size_t worth_waiting_for = pool->busy_count;
    for (unsigned i = 0; i < request->tried_count; i++)
        worth_waiting_for -=
            request->tried[i]->availability == SERVER_BUSY && !request->tried[i]->backup;
    return answer == ANSWER_NONE && worth_waiting_for > 0 ? ANSWER_WAIT : answer;
}

/* A server that works keeps its clients from the next, even one that has just failed to reach it.
 */
static enum answer choose_backup(const struct pool *pool, const struct server_request *request,
                                 struct server **choice) {
    if (pool->serving_count > 0)
        return ANSWER_NONE;
    for (const struct member_source *source = pool->set->standbys; source;
         source = source->next_standby) {
        for_each_member (member, &source->members) {
            *choice = member->server;
            if (!(*choice)->backup || (*choice)->member != member)
                continue;
            if ((*choice)->availability == SERVER_BUSY && !was_tried(request, *choice))
                return ANSWER_WAIT;
            if (is_candidate(*choice, request))
                return ANSWER_GRANTED;
            if ((*choice)->is_serving)
                return ANSWER_NONE;
        }
    }
    return ANSWER_NONE;
}

/* A name may have more addresses of a family that does not work than a client has tries. */
static struct server *alias_for_last_try(const struct pool *pool,
                                         const struct server_request *request) {
    if (request->tried_count == 0 || request->tried_count < request->retries ||
        pool_config(pool)->check.enabled)
        return NULL;
    const struct server *last = request->tried[request->tried_count - 1];
    if (!last->member || last->back_off == 0)
        return NULL;
    struct server *alias = NULL;
    for_each_member (member, &last->member->source->members) {
        struct server *server = member->server;
        if (server->is_serving && server->connections > server->failures)
            return NULL;
        if (!alias && member->is_alias && member->rank == last->member->rank &&
            server->availability == SERVER_IN_RESERVE && !availability_is_full(server) &&
            !was_tried(request, server))
            alias = server;
    }
    return alias;
}

/* A server that is backing off is still better than a wait or a refusal, which `answer` is. */
static enum answer choose_backing_off(const struct pool *pool, const struct server_request *request,
                                      enum answer answer, struct server **choice) {
    const bool skips_backups = answer == ANSWER_WAIT || pool->serving_count > 0;
    TAILQ_FOREACH (*choice, &pool->backing_off, back_off_link) {
        if (was_tried(request, *choice) || ((*choice)->backup && skips_backups))
            continue;
        if (!availability_is_full(*choice))
            return ANSWER_GRANTED;
        answer = ANSWER_WAIT;
    }
    return answer;
}

static enum answer choose_balanced(struct pool *pool, const struct server_request *request,
                                   struct server **choice) {
    if ((*choice = alias_for_last_try(pool, request)))
        return ANSWER_GRANTED;
    enum answer answer = choose_primary(pool, request, choice);
    if (answer == ANSWER_NONE)
        answer = choose_backup(pool, request, choice);
    if (answer != ANSWER_GRANTED)
        answer = choose_backing_off(pool, request, answer, choice);
    if (answer == ANSWER_NONE && request->waits_for_any && request->tried_count == 0)
        return ANSWER_WAIT;
    return answer;
}

/* Nobody reaches the new server while a connection to another is left. */
static bool is_in_gap(const struct pool *pool) {
    const struct server *active = pool->active;
    return !active || !active->is_listed || active->health != HEALTH_UP || active->is_suspect ||
           pool->connection_count > active->active + pool->resized_count;
}

static enum answer choose_active(const struct pool *pool, const struct server_request *request,
                                 struct server **choice) {
    *choice = pool->active;
    if (is_in_gap(pool))
        return ANSWER_WAIT;
    if (was_tried(request, *choice))
        return ANSWER_NONE;
    return availability_is_full(*choice) ? ANSWER_WAIT : ANSWER_GRANTED;
}

static void copy_settings(struct server_request *request, const struct server *server) {
    const struct pool_config *config = pool_config(server->pool);
    request->is_trial = server->back_off != 0;
    request->is_exclusive = pool_fails_over(server->pool);
    request->retries = config->retries;
    request->send_proxy = config->send_proxy;
    request->has_tls = config->tls.enabled;
    request->is_postgres = config->check.enabled && config->check.protocol == CHECK_POSTGRES;
    request->source = source_choose(&config->source, request->client_peer, &server->address);
}

static enum answer try_to_grant(struct pool *pool, struct server_request *request, nanos now) {
    struct server *server = NULL;
    const enum answer answer = pool_fails_over(pool) ? choose_active(pool, request, &server)
                                                     : choose_balanced(pool, request, &server);
    if (answer != ANSWER_GRANTED)
        return answer;
    availability_take_turn(server, now);
    request->server = server;
    copy_settings(request, server);
    return ANSWER_GRANTED;
}

static void stop_waiting(struct server_request *request) {
    if (!request->waiting)
        return;
    for (unsigned i = 0; i < request->tried_count; i++)
        if (request->tried[i]->queue_skip == request)
            request->tried[i]->queue_skip = TAILQ_PREV(request, request_list, link);
    TAILQ_REMOVE(&request->pool->waiting, request, link);
    request->pool->waiting_count--;
    request->pool->retries_waiting -= request->tried_count > 0;
    request->waiting = false;
}

/* Returns whether the wait is over. */
static bool try_to_answer(struct server_request *request, nanos now) {
    if (try_to_grant(request->pool, request, now) == ANSWER_WAIT)
        return false;
    stop_waiting(request);
    loop_post(request->loop, &request->answered);
    return true;
}

/*
 * Offers a server's free places to the queue. They mean nothing to a request that has tried it, so
 * a queue of those is passed over once, and not again at each refusal.
 */
static void serve_with(struct server *server, nanos now) {
    struct server_request *request = server->queue_skip ? TAILQ_NEXT(server->queue_skip, link)
                                                        : TAILQ_FIRST(&server->pool->waiting);
    for (struct server_request *next; request && !availability_is_full(server); request = next) {
        next = TAILQ_NEXT(request, link);
        if (!was_tried(request, server))
            try_to_answer(request, now);
        else if (TAILQ_PREV(request, request_list, link) == server->queue_skip)
            server->queue_skip = request;
    }
}

static void serve_all(struct pool *pool, nanos now) {
    pool->has_new_choices = false;
    for (struct server_request *request = TAILQ_FIRST(&pool->waiting), *next; request;
         request = next) {
        next = TAILQ_NEXT(request, link);
        if (!try_to_answer(request, now) &&
            (pool_fails_over(pool) || (pool->retries_waiting == 0 && !first_ready(pool))))
            return; /* nothing is free, so those behind it must wait too */
    }
}

static void end_back_offs(struct pool *pool, nanos now) {
    for (struct server *server; (server = availability_end_back_off(pool, now));)
        serve_with(server, now);
    if (pool->has_new_choices)
        serve_all(pool, now);
}

enum answer balance_acquire(struct server_request *request, nanos now) {
    struct pool *pool = request->pool;
    request->server = NULL;
    pthread_mutex_lock(&pool->lock);
    end_back_offs(pool, now);
    const enum answer answer = try_to_grant(pool, request, now);
    if (answer == ANSWER_WAIT) {
        TAILQ_INSERT_TAIL(&pool->waiting, request, link);
        pool->waiting_count++;
        pool->retries_waiting += request->tried_count > 0;
        request->waiting = true;
    }
    pthread_mutex_unlock(&pool->lock);
    return answer;
}

bool balance_is_in_gap(struct pool *pool, nanos *switchover_ends) {
    pthread_mutex_lock(&pool->lock);
    const bool is = pool_fails_over(pool) && is_in_gap(pool);
    *switchover_ends = pool->switchover_ends;
    pthread_mutex_unlock(&pool->lock);
    return is;
}

size_t balance_queue_length(struct pool *pool) {
    pthread_mutex_lock(&pool->lock);
    const size_t length = pool->waiting_count;
    pthread_mutex_unlock(&pool->lock);
    return length;
}

void balance_withdraw(struct server_request *request) {
    pthread_mutex_lock(&request->pool->lock);
    stop_waiting(request);
    pthread_mutex_unlock(&request->pool->lock);
    loop_cancel(request->loop, &request->answered);
}

void balance_settle(struct pool *pool, nanos now) {
    failover_elect(pool);
    pool->has_new_choices = true;
    end_back_offs(pool, now);
}

void balance_update(struct server *server, nanos now) {
    availability_update(server);
    balance_settle(server->pool, now);
}

/* These two need the lock. */

static void collect_if_unused(const struct server *server) {
    if (server->active == 0 && server->tried_by == 0 && !server->is_listed)
        loop_post(pool_loop(server->pool), &server->pool->collect);
}

static void release(struct server *server, nanos now) {
    struct pool *pool = server->pool;
    const bool was_full = availability_is_full(server);
    server->active--;
    pool->connection_count--;
    pool->resized_count -= server_is_resized_to(server, pool->active);
    availability_update(server);
    if (pool_fails_over(pool))
        pool->has_new_choices = true;
    else if (was_full && server->availability != SERVER_UNAVAILABLE)
        serve_with(server, now);
    end_back_offs(pool, now);
    collect_if_unused(server);
}

void balance_release(struct server *server, nanos now) {
    struct pool *pool = server->pool;
    pthread_mutex_lock(&pool->lock);
    release(server, now);
    pthread_mutex_unlock(&pool->lock);
}

static void rule_out(struct server_request *request, struct server *server) {
    if (request->tried_count < ARRAY_SIZE(request->tried) && !was_tried(request, server)) {
        request->tried[request->tried_count++] = server;
        server->tried_by++;
    }
}

void balance_rule_out(struct server_request *request, struct server *server) {
    pthread_mutex_lock(&server->pool->lock);
    rule_out(request, server);
    pthread_mutex_unlock(&server->pool->lock);
}

bool balance_fail(struct server_request *request, struct server *server, bool is_servers_fault,
                  nanos now) {
    struct pool *pool = server->pool;
    pthread_mutex_lock(&pool->lock);
    if (is_servers_fault)
        availability_note_failure(server, now);
    const bool counts = !pool_fails_over(pool) || (server == pool->active && !server->is_suspect);
    if (counts)
        rule_out(request, server);
    release(server, now);
    pthread_mutex_unlock(&pool->lock);
    return counts;
}

void balance_succeed(struct server_request *request, struct server *server, nanos now) {
    if (request->is_trial) {
        pthread_mutex_lock(&server->pool->lock);
        availability_note_success(server);
        availability_update(server);
        server->pool->has_new_choices = true;
        end_back_offs(server->pool, now);
        pthread_mutex_unlock(&server->pool->lock);
    }
    balance_finish(request);
}

void balance_finish(struct server_request *request) {
    if (request->tried_count == 0)
        return;
    pthread_mutex_lock(&request->pool->lock);
    while (request->tried_count > 0) {
        struct server *server = request->tried[--request->tried_count];
        server->tried_by--;
        collect_if_unused(server);
    }
    pthread_mutex_unlock(&request->pool->lock);
}

void balance_restore_grant(struct server *server, struct server_request *request_or_null) {
    pthread_mutex_lock(&server->pool->lock);
    server->active++;
    server->pool->connection_count++;
    server->pool->resized_count += server_is_resized_to(server, server->pool->active);
    availability_update(server);
    if (request_or_null)
        copy_settings(request_or_null, server);
    pthread_mutex_unlock(&server->pool->lock);
}
