#include "pool/availability.h"

/*
 * Round robin runs on a schedule: each server is due once every CYCLE / share, and the one due
 * first is next. That spreads a heavy server's turns evenly, at logarithmic cost.
 */
#define CYCLE ((int64_t)1 << 36)
#define SCHEDULE_END ((int64_t)1 << 62)

/* Least connections orders by load, then by who was granted longest ago, in this many bits. */
#define TIE_BITS 22
#define LOAD_SCALE ((int64_t)1 << 20)
#define LOAD_MAX (INT64_MAX >> TIE_BITS)

static bool counts_connections(const struct pool *pool) {
    return pool_config(pool)->balance == BALANCE_LEAST_CONNECTIONS;
}

static bool is_backing_off(const struct server *server) {
    return heap_contains(&server->pool->back_offs, &server->back_off_node);
}

static bool may_work(const struct server *server) {
    return server->member && !server->looping && server->health != HEALTH_DOWN &&
           !server->is_rising;
}

bool availability_is_eligible(const struct server *server) {
    return may_work(server) && !server->drained;
}

static bool is_in_reserve(const struct member *member) {
    return member->rank > member->source->serving_rank ||
           (member->is_alias && !member->source->serves_aliases);
}

static enum availability availability_of(const struct server *server) {
    if (!availability_is_eligible(server))
        return SERVER_UNAVAILABLE;
    if (is_backing_off(server))
        return SERVER_BACKING_OFF;
    if (is_in_reserve(server->member))
        return SERVER_IN_RESERVE;
    return server->health == HEALTH_UNKNOWN || availability_is_full(server) ? SERVER_BUSY
                                                                            : SERVER_READY;
}

static int64_t ready_key(struct server *server) {
    const struct pool *pool = server->pool;
    if (counts_connections(pool)) {
        const int64_t load = MIN(server->active * LOAD_SCALE / server->share, LOAD_MAX);
        return load << TIE_BITS | (server->next_turn & ((1 << TIE_BITS) - 1));
    }
    /* A server that was away does not get the turns that it missed. */
    const int64_t stride = CYCLE / server->share;
    if (server->next_turn < pool->schedule_time)
        server->next_turn += roundup(pool->schedule_time - server->next_turn, stride);
    return server->next_turn;
}

static void end_back_off(struct server *server) {
    if (!is_backing_off(server))
        return;
    heap_remove(&server->pool->back_offs, &server->back_off_node);
    TAILQ_REMOVE(&server->pool->backing_off, server, back_off_link);
}

static void recount(size_t *count, bool *was_counted, bool counts) {
    *count += (size_t)(counts - *was_counted);
    *was_counted = counts;
}

static void place(struct server *server) {
    struct pool *pool = server->pool;
    if (!availability_is_eligible(server))
        end_back_off(server);
    server->availability = availability_of(server);
    const bool is_ready = server->availability == SERVER_READY;
    const bool is_busy = server->availability == SERVER_BUSY;
    const bool is_up = server->availability != SERVER_UNAVAILABLE && server->health == HEALTH_UP;
    const bool is_serving = is_up && (is_ready || is_busy) && server->back_off == 0;

    if (is_serving && !server->is_serving && pool->set->standbys &&
        pool_config(pool)->on_down == ON_DOWN_CLOSE)
        loop_post(pool_loop(pool), &pool->review);
    server->is_serving = is_serving;
    pool->has_new_choices |= server->was_busy && !is_busy && !is_ready && pool->busy_count == 1;
    recount(&pool->up_count, &server->was_up, is_up);
    recount(&pool->busy_count, &server->was_busy, is_busy && !server->backup);
    recount(&pool->serving_count, &server->was_serving, is_serving && !server->backup);
    if (is_ready && !server->backup)
        heap_set(&pool->ready, &server->ready_node, ready_key(server));
    else
        heap_remove(&pool->ready, &server->ready_node);
}

/* What decides between the members of a source. */
static enum standing standing_of(const struct server *server) {
    if (!may_work(server) || is_backing_off(server))
        return STANDING_BROKEN;
    return server->drained ? STANDING_DRAINED : STANDING_VIABLE;
}

/*
 * The best SRV priority that has a viable member serves. Aliases stand in only for addresses that
 * are broken: those of a drained host lead to the same host.
 */
void availability_choose_members(struct member_source *source) {
    if (source->members.count == 0)
        return;
    const struct member *const end = source->members.items + source->members.count;
    unsigned rank = 0;
    bool serves_aliases = false;
    for (const struct member *member = source->members.items; member < end; rank++) {
        enum standing best[2] = {STANDING_BROKEN, STANDING_BROKEN}; /* by `is_alias` */
        for (; member < end && member->rank == rank && best[false] != STANDING_VIABLE; member++)
            best[member->is_alias] = MAX(best[member->is_alias], standing_of(member->server));
        serves_aliases = best[false] == STANDING_BROKEN;
        if (best[serves_aliases] == STANDING_VIABLE || member == end)
            break;
    }
    if (rank == source->serving_rank && serves_aliases == source->serves_aliases)
        return;
    source->serving_rank = rank;
    source->serves_aliases = serves_aliases;
    for_each_member (member, &source->members)
        place(member->server);
    source->members.items[0].server->pool->has_new_choices = true;
}

void availability_update(struct server *server) {
    const enum server_state state = server_state(server);
    if (!history_ends_in(&server->history, state))
        history_add(&server->history,
                    (struct state_change){loop_clock(pool_loop(server->pool)), state});
    place(server);
    const enum standing before = server->standing;
    server->standing = standing_of(server);
    if (server->standing == before || server->pool->is_changing)
        return;
    for (const struct member *member = server->member; member; member = member->next)
        availability_choose_members(member->source);
}

static bool has_serving_before(const struct member_source *source, unsigned rank) {
    for_each_member (member, &source->members)
        if (member->rank < rank && member->server->is_serving)
            return true;
    return false;
}

bool availability_is_superseded(const struct server *server) {
    const struct pool *pool = server->pool;
    const struct member *member = server->member;
    if (!member || pool_fails_over(pool))
        return false;
    if (member->rank > 0 && has_serving_before(member->source, member->rank))
        return true;
    if (!server->backup || pool->serving_count > 0)
        return server->backup;
    for (const struct member_source *source = pool->set->standbys; source != member->source;
         source = source->next_standby)
        if (has_serving_before(source, UINT_MAX))
            return true;
    return false;
}

/* Staggered first turns give the file's order, and keep light servers from bunching up. */
void availability_stagger(struct server *server, size_t position, size_t count) {
    const struct pool *pool = server->pool;
    const int64_t stride = CYCLE / server->share;
    if (counts_connections(pool))
        server->next_turn = server->connections > 0 ? server->next_turn : 0;
    else if (server->next_turn <= 0 || server->next_turn > pool->schedule_time + stride)
        server->next_turn =
            pool->schedule_time + stride * (2 * (int64_t)position + 1) / (2 * (int64_t)count);
}

static void rewind_schedule(struct pool *pool) {
    const int64_t elapsed = pool->schedule_time;
    pool->schedule_time = 0;
    struct server *server;
    TAILQ_FOREACH (server, &pool->listed, link) {
        server->next_turn = MAX(server->next_turn - elapsed, 0);
        place(server);
    }
}

/* To the end of the list, so that those which are backing off are tried in turn. */
static void start_back_off(struct server *server, nanos now) {
    struct pool *pool = server->pool;
    end_back_off(server);
    heap_set(&pool->back_offs, &server->back_off_node, now + server->back_off);
    TAILQ_INSERT_TAIL(&pool->backing_off, server, back_off_link);
}

void availability_take_turn(struct server *server, nanos now) {
    struct pool *pool = server->pool;
    const bool was_ready = server->availability == SERVER_READY;
    if (counts_connections(pool)) {
        server->next_turn = ++pool->grants;
    } else if (was_ready && !server->backup) {
        pool->schedule_time = server->next_turn;
        server->next_turn += CYCLE / server->share;
        if (pool->schedule_time > SCHEDULE_END)
            rewind_schedule(pool);
    }
    /* A failing server gets one client at a time, as a trial. */
    if (was_ready && server->back_off != 0) {
        server->back_off = MIN(2 * server->back_off, BACK_OFF_TIME_MAX);
        start_back_off(server, now);
    }
    server->active++;
    server->connections++;
    pool->connection_count++;
    availability_update(server);
}

/* Where there are checks, they alone say who is up: the next one is only brought forward. */
void availability_note_failure(struct server *server, nanos now) {
    struct pool *pool = server->pool;
    server->failures++;
    if (pool_config(pool)->check.enabled) {
        server->is_suspect = true;
        if (!server->needs_recheck)
            TAILQ_INSERT_TAIL(&pool->suspects, server, suspect_link);
        server->needs_recheck = true;
        loop_post(pool_loop(pool), &pool->recheck);
    } else if (!pool_fails_over(pool)) {
        server->state_changes += server->back_off == 0;
        server->back_off = MAX(server->back_off, BACK_OFF_TIME);
        start_back_off(server, now);
    }
}

void availability_note_success(struct server *server) {
    server->state_changes += server->back_off != 0;
    server->back_off = 0;
    end_back_off(server);
}

void availability_clear_suspicion(struct server *server) {
    if (server->needs_recheck)
        TAILQ_REMOVE(&server->pool->suspects, server, suspect_link);
    server->needs_recheck = server->is_suspect = false;
}

struct server *availability_end_back_off(struct pool *pool, nanos now) {
    if (!pool->back_offs.least || pool->back_offs.least->key > now)
        return NULL;
    struct server *server = container_of(pool->back_offs.least, struct server, back_off_node);
    end_back_off(server);
    availability_update(server);
    return server;
}
