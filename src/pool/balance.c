#include "pool/balance.h"

#include "pool/rendezvous.h"

/*
 * Round robin runs on a schedule: each server is due once every CYCLE / weight, and the one due
 * first is next. That spreads a heavy server's turns evenly, at logarithmic cost.
 */
#define CYCLE ((int64_t)1 << 32)
#define SCHEDULE_END ((int64_t)1 << 62)

/* Least connections orders by load, then by who was granted longest ago, in this many bits. */
#define TIE_BITS 24
#define LOAD_SCALE 4096

static const struct pool_config *config_of(const struct pool *pool) {
    return pool->set->config;
}

static bool is_full(const struct server *server) {
    return server->max_connections > 0 && server->active >= server->max_connections;
}

static enum availability availability_of(const struct server *server) {
    if (!server->listed || server->drained || server->looping || server->health == HEALTH_DOWN)
        return SERVER_UNAVAILABLE;
    if (server->back_off_until != 0)
        return SERVER_BACKING_OFF;
    return server->health == HEALTH_UNKNOWN || is_full(server) ? SERVER_BUSY : SERVER_READY;
}

static int64_t ready_key(struct server *server) {
    const struct pool *pool = server->pool;
    if (config_of(pool)->balance == BALANCE_LEAST_CONNECTIONS) {
        const int64_t load = (int64_t)server->active * LOAD_SCALE / server->weight;
        return load << TIE_BITS | (server->next_turn & ((1 << TIE_BITS) - 1));
    }
    /* A server that was away does not get the turns that it missed. */
    const int64_t stride = CYCLE / server->weight;
    if (server->next_turn < pool->schedule_time)
        server->next_turn += roundup(pool->schedule_time - server->next_turn, stride);
    return server->next_turn;
}

/* Puts the server in the heap or list that its availability calls for. */
static void place(struct server *server) {
    struct pool *pool = server->pool;
    const enum availability before = server->availability;
    const enum availability after = availability_of(server);
    server->availability = after;

    if (before == SERVER_BACKING_OFF && after != SERVER_BACKING_OFF) {
        TAILQ_REMOVE(&pool->backing_off, server, back_off_link);
        server->back_off_until = 0;
    } else if (before != SERVER_BACKING_OFF && after == SERVER_BACKING_OFF) {
        TAILQ_INSERT_TAIL(&pool->backing_off, server, back_off_link);
    }
    if (server->backup)
        return;
    pool->busy_count += (size_t)((after == SERVER_BUSY) - (before == SERVER_BUSY));
    if (after == SERVER_READY)
        heap_set(&pool->ready, &server->ready_node, ready_key(server));
    else
        heap_remove(&pool->ready, &server->ready_node);
}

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
        place(skipped[--skipped_count]);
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
    if (config_of(pool)->balance == BALANCE_SOURCE_HASH)
        answer = choose_by_hash(pool, request, choice);
    else if ((*choice = first_untried(pool, request)))
        answer = ANSWER_GRANTED;
    size_t worth_waiting_for = pool->busy_count;
    for (unsigned i = 0; i < request->tried_count; i++)
        worth_waiting_for -=
            request->tried[i]->availability == SERVER_BUSY && !request->tried[i]->backup;
    return answer == ANSWER_NONE && worth_waiting_for > 0 ? ANSWER_WAIT : answer;
}

/*
 * Where there are checks, they alone say who is up: one refused connect must not send a client to
 * a standby. Without them, a failed connect is all there is to go by.
 */
static enum answer choose_backup(const struct pool *pool, const struct server_request *request,
                                 struct server **choice) {
    const bool checked = config_of(pool)->check.enabled;
    if (checked && (first_ready(pool) || pool->busy_count > 0))
        return ANSWER_NONE;
    for (size_t i = 0; i < pool->set->count; i++) {
        struct server *server = pool->set->members[i].server;
        if (!server->backup)
            continue;
        if (server->availability == SERVER_BUSY && !was_tried(request, server))
            return ANSWER_WAIT;
        if (is_candidate(server, request)) {
            *choice = server;
            return ANSWER_GRANTED;
        }
        if (checked && server->availability != SERVER_UNAVAILABLE)
            break;
    }
    return ANSWER_NONE;
}

/* A server that is backing off is still better than a wait or a refusal, which `answer` is. */
static enum answer choose_backing_off(const struct pool *pool, const struct server_request *request,
                                      enum answer answer, struct server **choice) {
    const bool skips_backups = answer == ANSWER_WAIT;
    TAILQ_FOREACH (*choice, &pool->backing_off, back_off_link) {
        if (was_tried(request, *choice) || ((*choice)->backup && skips_backups))
            continue;
        if (!is_full(*choice))
            return ANSWER_GRANTED;
        answer = ANSWER_WAIT;
    }
    return answer;
}

static void rewind_schedule(struct pool *pool) {
    const int64_t elapsed = pool->schedule_time;
    pool->schedule_time = 0;
    for (size_t i = 0; i < pool->set->count; i++) {
        struct server *server = pool->set->members[i].server;
        server->next_turn = MAX(server->next_turn - elapsed, 0);
        place(server);
    }
}

static void take_turn(struct server *server) {
    struct pool *pool = server->pool;
    if (config_of(pool)->balance == BALANCE_LEAST_CONNECTIONS) {
        server->next_turn = ++pool->grants;
    } else if (server->availability == SERVER_READY && !server->backup) {
        pool->schedule_time = server->next_turn;
        server->next_turn += CYCLE / server->weight;
        if (pool->schedule_time > SCHEDULE_END)
            rewind_schedule(pool);
    }
}

static void copy_settings(struct server_request *request, const struct server *server) {
    const struct pool_config *config = config_of(server->pool);
    request->retries = config->retries;
    request->send_proxy = config->send_proxy;
    request->source = source_choose(&config->source, request->client_peer, &server->address);
}

static enum answer try_to_grant(struct pool *pool, struct server_request *request) {
    struct server *server = NULL;
    enum answer answer = choose_primary(pool, request, &server);
    if (answer == ANSWER_NONE)
        answer = choose_backup(pool, request, &server);
    if (answer != ANSWER_GRANTED)
        answer = choose_backing_off(pool, request, answer, &server);
    if (answer != ANSWER_GRANTED)
        return answer;
    take_turn(server);
    server->active++;
    server->connections++;
    place(server);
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
    request->pool->retries_waiting -= request->tried_count > 0;
    request->waiting = false;
}

/* Returns whether the wait is over. */
static bool try_to_answer(struct server_request *request) {
    if (try_to_grant(request->pool, request) == ANSWER_WAIT)
        return false;
    stop_waiting(request);
    loop_post(request->loop, &request->answered);
    return true;
}

/*
 * Offers a server's free places to the queue. They mean nothing to a request that has tried it, so
 * a queue of those is passed over once, and not again at each refusal.
 */
static void serve_with(struct server *server) {
    struct server_request *request = server->queue_skip ? TAILQ_NEXT(server->queue_skip, link)
                                                        : TAILQ_FIRST(&server->pool->waiting);
    for (struct server_request *next; request && !is_full(server); request = next) {
        next = TAILQ_NEXT(request, link);
        if (!was_tried(request, server))
            try_to_answer(request);
        else if (TAILQ_PREV(request, request_list, link) == server->queue_skip)
            server->queue_skip = request;
    }
}

static void end_back_offs(struct pool *pool, nanos now) {
    struct server *server;
    while ((server = TAILQ_FIRST(&pool->backing_off)) && server->back_off_until <= now) {
        server->back_off_until = 0;
        place(server);
        serve_with(server);
    }
}

void balance_serve(struct pool *pool, nanos now) {
    end_back_offs(pool, now);
    for (struct server_request *request = TAILQ_FIRST(&pool->waiting), *next; request;
         request = next) {
        next = TAILQ_NEXT(request, link);
        if (!try_to_answer(request) && pool->retries_waiting == 0 && !first_ready(pool))
            return; /* nothing is free, so those behind it must wait too */
    }
}

enum answer balance_acquire(struct server_request *request, nanos now) {
    struct pool *pool = request->pool;
    request->server = NULL;
    pthread_mutex_lock(&pool->lock);
    end_back_offs(pool, now);
    const enum answer answer = try_to_grant(pool, request);
    if (answer == ANSWER_WAIT) {
        TAILQ_INSERT_TAIL(&pool->waiting, request, link);
        pool->retries_waiting += request->tried_count > 0;
        request->waiting = true;
    }
    pthread_mutex_unlock(&pool->lock);
    return answer;
}

void balance_withdraw(struct server_request *request) {
    pthread_mutex_lock(&request->pool->lock);
    stop_waiting(request);
    pthread_mutex_unlock(&request->pool->lock);
    loop_cancel(request->loop, &request->answered);
}

void balance_update(struct server *server, nanos now) {
    place(server);
    balance_serve(server->pool, now);
}

/* These two need the lock. */

static void collect_if_unused(const struct server *server) {
    if (server->active == 0 && server->tried_by == 0 && !server->listed)
        loop_post(server->pool->pools->loop, &server->pool->collect);
}

static void release(struct server *server, nanos now) {
    const bool was_full = is_full(server);
    server->active--;
    place(server);
    if (was_full && server->availability != SERVER_UNAVAILABLE)
        serve_with(server);
    end_back_offs(server->pool, now);
    collect_if_unused(server);
}

void balance_release(struct server *server, nanos now) {
    struct pool *pool = server->pool;
    pthread_mutex_lock(&pool->lock);
    release(server, now);
    pthread_mutex_unlock(&pool->lock);
}

void balance_rule_out(struct server_request *request, struct server *server) {
    pthread_mutex_lock(&server->pool->lock);
    if (request->tried_count < ARRAY_SIZE(request->tried) && !was_tried(request, server)) {
        request->tried[request->tried_count++] = server;
        server->tried_by++;
    }
    pthread_mutex_unlock(&server->pool->lock);
}

void balance_fail(struct server_request *request, struct server *server, bool is_servers_fault,
                  nanos now) {
    struct pool *pool = server->pool;
    balance_rule_out(request, server);
    pthread_mutex_lock(&pool->lock);
    server->failures += is_servers_fault;
    if (is_servers_fault && !config_of(pool)->check.enabled &&
        server->availability != SERVER_UNAVAILABLE) {
        /* To the end of the list, so that those which are backing off are tried in turn. */
        server->back_off_until = 0;
        place(server);
        server->back_off_until = now + BACK_OFF_TIME;
    }
    release(server, now);
    pthread_mutex_unlock(&pool->lock);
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
    place(server);
    if (request_or_null)
        copy_settings(request_or_null, server);
    pthread_mutex_unlock(&server->pool->lock);
}

void balance_unlist(struct server *server) {
    server->listed = false;
    place(server);
}

void balance_list(struct server *server, size_t position, size_t count) {
    const struct pool *pool = server->pool;
    const int64_t stride = CYCLE / server->weight;
    const bool keeps_turn =
        server->next_turn > 0 && server->next_turn <= pool->schedule_time + stride;
    /* Staggered first turns give the file's order, and keep light servers from bunching up. */
    if (config_of(pool)->balance == BALANCE_LEAST_CONNECTIONS)
        server->next_turn = server->connections > 0 ? server->next_turn : 0;
    else if (!keeps_turn)
        server->next_turn =
            pool->schedule_time + stride * (2 * (int64_t)position + 1) / (2 * (int64_t)count);
    server->listed = true;
    place(server);
}
