#include "pool/slow_start.h"

#include "pool/availability.h"
#include "pool/rendezvous.h"

static void on_step(struct timer *timer) {
    struct server *server = container_of(timer, struct server, slow_start_timer);
    pthread_mutex_lock(&server->pool->lock);
    slow_start_resume(server);
    availability_update(server);
    pthread_mutex_unlock(&server->pool->lock);
}

void slow_start_resume(struct server *server) {
    struct loop *loop = server->pool->pools->loop;
    const nanos step_time = server->pool->set->config->slow_start / (SLOW_START_STEPS - 1);
    nanos step = SLOW_START_STEPS;
    if (server->slow_start_at != 0 && step_time > 0)
        step = MIN(1 + MAX(loop_now(loop) - server->slow_start_at, 0) / step_time, step);
    if (step == SLOW_START_STEPS)
        server->slow_start_at = 0;
    server->slow_start_timer.fire = on_step;
    loop_set_timer(loop, &server->slow_start_timer,
                   server->slow_start_at != 0 ? server->slow_start_at + step * step_time : NEVER);

    const unsigned before = server->share;
    server->share = server->weight * (unsigned)step;
    if (server->share != before && server->is_listed)
        rendezvous_note_change(server);
}

/* Alone it gets every client anyway, and would lose them to the next server that comes up. */
void slow_start_begin(struct server *server) {
    const struct pool *pool = server->pool;
    server->slow_start_at = pool->up_count > server->was_up ? loop_now(pool->pools->loop) : 0;
    slow_start_resume(server);
}

void slow_start_stop(struct server *server) {
    loop_set_timer(server->pool->pools->loop, &server->slow_start_timer, NEVER);
}
