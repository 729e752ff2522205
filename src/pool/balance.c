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
    return pool->roster->settings.config;
}

static bool is_full(const struct server *server) {
    return server->max_connections > 0 && server->active >= server->max_connections;
}

static enum standing standing_of(const struct server *server) {
    if (!server->listed || server->drained || server->looping || server->health == HEALTH_DOWN)
        return STANDING_OUT;
    if (server->resting_until != 0)
        return STANDING_RESTING;
    return server->health == HEALTH_UNKNOWN || is_full(server) ? STANDING_BUSY : STANDING_READY;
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

/* Files the server under its present standing. */
static void place(struct server *server) {
    struct pool *pool = server->pool;
    const enum standing before = server->standing;
    const enum standing after = standing_of(server);
    server->standing = after;

    if (before == STANDING_RESTING && after != STANDING_RESTING) {
        TAILQ_REMOVE(&pool->resting, server, resting_link);
        server->resting_until = 0;
    } else if (before != STANDING_RESTING && after == STANDING_RESTING) {
        TAILQ_INSERT_TAIL(&pool->resting, server, resting_link);
    }
    if (server->backup)
        return;
    pool->busy_count += (size_t)((after == STANDING_BUSY) - (before == STANDING_BUSY));
    if (after == STANDING_READY)
        heap_set(&pool->ready, &server->ready_node, ready_key(server));
    else
        heap_remove(&pool->ready, &server->ready_node);
}

static void end_rests(struct pool *pool, nanos now) {
    struct server *server;
    while ((server = TAILQ_FIRST(&pool->resting)) && server->resting_until <= now) {
        server->resting_until = 0;
        place(server);
    }
}

static bool was_tried(const struct ticket *ticket, const struct server *server) {
    for (unsigned i = 0; i < ticket->tried_count; i++)
        if (ticket->tried[i] == server->id)
            return true;
    return false;
}

static bool is_candidate(const struct server *server, const struct ticket *ticket) {
    return server->standing == STANDING_READY && !was_tried(ticket, server);
}

static struct server *first_ready(const struct pool *pool) {
    return pool->ready.least ? container_of(pool->ready.least, struct server, ready_node) : NULL;
}

static struct server *first_untried(struct pool *pool, const struct ticket *ticket) {
    struct server *skipped[ARRAY_SIZE(ticket->tried)];
    size_t skipped_count = 0;
    struct server *server;
    while ((server = first_ready(pool)) && was_tried(ticket, server)) {
        heap_remove(&pool->ready, &server->ready_node);
        skipped[skipped_count++] = server;
    }
    while (skipped_count > 0)
        place(skipped[--skipped_count]);
    return server;
}

/* A client waits for its own server's first result: going elsewhere would break stickiness. */
static enum answer choose_by_hash(struct pool *pool, const struct ticket *ticket,
                                  struct server **choice) {
    *choice = rendezvous_winner(pool->roster, &ticket->client);
    if (*choice && (*choice)->standing == STANDING_BUSY && (*choice)->health == HEALTH_UNKNOWN)
        return ANSWER_WAIT;
    if (*choice && !is_candidate(*choice, ticket))
        *choice = rendezvous_among(pool->roster, &ticket->client, is_candidate, ticket);
    return *choice ? ANSWER_GRANTED : ANSWER_NONE;
}

static enum answer choose_primary(struct pool *pool, const struct ticket *ticket,
                                  struct server **choice) {
    enum answer answer = ANSWER_NONE;
    if (config_of(pool)->balance == BALANCE_SOURCE_HASH)
        answer = choose_by_hash(pool, ticket, choice);
    else if ((*choice = first_untried(pool, ticket)))
        answer = ANSWER_GRANTED;
    return answer == ANSWER_NONE && pool->busy_count > 0 ? ANSWER_WAIT : answer;
}

/*
 * Where there are checks, they alone say who is up: one refused connect must not send a client to
 * a standby. Without them, a failed connect is all there is to go by.
 */
static enum answer choose_backup(const struct pool *pool, const struct ticket *ticket,
                                 struct server **choice) {
    const bool checked = config_of(pool)->check.enabled;
    if (checked && first_ready(pool))
        return ANSWER_NONE;
    for (size_t i = 0; i < pool->roster->count; i++) {
        struct server *server = pool->roster->members[i].server;
        if (!server->backup)
            continue;
        if (server->standing == STANDING_BUSY)
            return ANSWER_WAIT;
        if (is_candidate(server, ticket)) {
            *choice = server;
            return ANSWER_GRANTED;
        }
        if (checked && server->standing == STANDING_READY)
            break;
    }
    return ANSWER_NONE;
}

/* A server that is passed over is still better than a wait or a refusal, which `answer` is. */
static enum answer choose_resting(const struct pool *pool, const struct ticket *ticket,
                                  enum answer answer, struct server **choice) {
    const bool skips_backups = answer == ANSWER_WAIT;
    TAILQ_FOREACH (*choice, &pool->resting, resting_link) {
        if (was_tried(ticket, *choice) || ((*choice)->backup && skips_backups))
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
    for (size_t i = 0; i < pool->roster->count; i++) {
        struct server *server = pool->roster->members[i].server;
        server->next_turn = MAX(server->next_turn - elapsed, 0);
        place(server);
    }
}

static void take_turn(struct server *server) {
    struct pool *pool = server->pool;
    if (config_of(pool)->balance == BALANCE_LEAST_CONNECTIONS) {
        server->next_turn = ++pool->grants;
    } else if (server->standing == STANDING_READY && !server->backup) {
        pool->schedule_time = server->next_turn;
        server->next_turn += CYCLE / server->weight;
        if (pool->schedule_time > SCHEDULE_END)
            rewind_schedule(pool);
    }
}

static void copy_settings(struct ticket *ticket, const struct pool *pool) {
    const struct pool_config *config = config_of(pool);
    ticket->retries = config->retries;
    ticket->send_proxy = config->send_proxy;
    ticket->source = address_peer(&config->source);
}

static enum answer try_to_grant(struct pool *pool, struct ticket *ticket) {
    struct server *server = NULL;
    enum answer answer = choose_primary(pool, ticket, &server);
    if (answer == ANSWER_NONE)
        answer = choose_backup(pool, ticket, &server);
    if (answer != ANSWER_GRANTED)
        answer = choose_resting(pool, ticket, answer, &server);
    if (answer != ANSWER_GRANTED)
        return answer;
    take_turn(server);
    server->active++;
    server->connections++;
    place(server);
    ticket->server = server;
    copy_settings(ticket, pool);
    return ANSWER_GRANTED;
}

static void stop_waiting(struct ticket *ticket) {
    if (ticket->waiting)
        TAILQ_REMOVE(&ticket->pool->waiting, ticket, link);
    ticket->waiting = false;
}

void balance_serve(struct pool *pool, nanos now) {
    end_rests(pool, now);
    for (struct ticket *ticket = TAILQ_FIRST(&pool->waiting), *next; ticket; ticket = next) {
        next = TAILQ_NEXT(ticket, link);
        if (try_to_grant(pool, ticket) != ANSWER_WAIT) {
            stop_waiting(ticket);
            loop_post(ticket->loop, &ticket->answered);
        } else if (ticket->tried_count == 0 && !first_ready(pool)) {
            return; /* nothing is free, so those behind it must wait too */
        }
    }
}

enum answer balance_acquire(struct ticket *ticket, nanos now) {
    struct pool *pool = ticket->pool;
    ticket->server = NULL;
    pthread_mutex_lock(&pool->lock);
    balance_serve(pool, now);
    const enum answer answer = try_to_grant(pool, ticket);
    if (answer == ANSWER_WAIT) {
        TAILQ_INSERT_TAIL(&pool->waiting, ticket, link);
        ticket->waiting = true;
    }
    pthread_mutex_unlock(&pool->lock);
    return answer;
}

void balance_withdraw(struct ticket *ticket) {
    pthread_mutex_lock(&ticket->pool->lock);
    stop_waiting(ticket);
    pthread_mutex_unlock(&ticket->pool->lock);
    loop_cancel(ticket->loop, &ticket->answered);
}

void balance_review(struct server *server, nanos now) {
    place(server);
    balance_serve(server->pool, now);
}

/* Needs the lock. */
static void release(struct server *server, nanos now) {
    server->active--;
    balance_review(server, now);
    if (server->active == 0 && !server->listed)
        loop_post(server->pool->pools->loop, &server->pool->collect);
}

void balance_release(struct server *server, nanos now) {
    struct pool *pool = server->pool;
    pthread_mutex_lock(&pool->lock);
    release(server, now);
    pthread_mutex_unlock(&pool->lock);
}

void balance_fail(struct ticket *ticket, struct server *server, bool is_servers_fault, nanos now) {
    struct pool *pool = server->pool;
    if (ticket->tried_count < ARRAY_SIZE(ticket->tried))
        ticket->tried[ticket->tried_count++] = server->id;
    pthread_mutex_lock(&pool->lock);
    server->failures += is_servers_fault;
    if (is_servers_fault && !config_of(pool)->check.enabled && server->standing != STANDING_OUT) {
        /* To the back of the line, so that those at rest are tried in turn. */
        server->resting_until = 0;
        place(server);
        server->resting_until = now + REST_TIME;
    }
    release(server, now);
    pthread_mutex_unlock(&pool->lock);
}

void balance_adopt(struct server *server, struct ticket *ticket) {
    pthread_mutex_lock(&server->pool->lock);
    server->active++;
    place(server);
    if (ticket)
        copy_settings(ticket, server->pool);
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
