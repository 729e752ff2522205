#include "service/boss.h"

#include <errno.h>

#include "net/socket.h"

#define HANDOFF_MAX 16

/* More than any backlog holds, yet an end to it under a flood. */
#define LAST_ACCEPTS 65536

struct arrival {
    int fd;
    struct peer peer;
    const struct listener *listener;
};

struct handoff {
    struct task task;
    struct worker *worker;
    size_t count;
    struct arrival arrivals[HANDOFF_MAX];
};

static void open_arrivals(struct task *task) {
    cleanup_free struct handoff *handoff = container_of(task, struct handoff, task);
    for (size_t i = 0; i < handoff->count; i++) {
        const struct arrival *arrival = &handoff->arrivals[i];
        connection_open(handoff->worker, arrival->listener, arrival->fd, &arrival->peer);
    }
}

/* Clients that were accepted are never dropped: a worker that is behind stops the accepting. */
static void hand_over(struct inlet *inlet, struct handoff **slot) {
    if (!*slot || (*slot)->count == 0)
        return;
    struct handoff *handoff = take_pointer(*slot);
    const int result = loop_offer(handoff->worker->loop, &handoff->task);
    if (result < 0) {
        loop_post(handoff->worker->loop, &handoff->task);
        acceptor_pause(&inlet->acceptor, -result);
    }
}

static bool make_room(struct boss *boss, struct worker *worker) {
    struct handoff **slot = &boss->handoffs[worker->index];
    if (!*slot && (*slot = malloc(sizeof **slot))) {
        (*slot)->task = (struct task){.run = open_arrivals};
        (*slot)->worker = worker;
        (*slot)->count = 0;
    }
    return *slot != NULL;
}

static void assign(struct inlet *inlet, struct worker *worker, const struct arrival *arrival) {
    /* The client that made systemd start us connected before the socket had our options. */
    if (inlet->entrance->binding->is_inherited && arrival->peer.has_ip)
        socket_tune(arrival->fd, arrival->listener->config->keepalive);
    inlet->boss->last_served = (size_t)(inlet - inlet->boss->inlets);
    worker_take_on(worker, arrival->listener);
    if (worker == inlet->boss->own) {
        connection_open(worker, arrival->listener, arrival->fd, &arrival->peer);
        return;
    }
    struct handoff **slot = &inlet->boss->handoffs[worker->index];
    (*slot)->arrivals[(*slot)->count++] = *arrival;
    if ((*slot)->count == HANDOFF_MAX)
        hand_over(inlet, slot);
}

/* Returns whether there was a client. */
static bool accept_one(struct inlet *inlet) {
    struct boss *boss = inlet->boss;
    struct worker *worker = workers_choose(boss->workers, boss->own);
    if (worker != boss->own && !make_room(boss, worker)) {
        acceptor_pause(&inlet->acceptor, ENOMEM);
        return false;
    }
    if (!gate_enter(&boss->workers->gate)) {
        log_warning_every(MINUTE,
                          "max_connections (%zu) is reached; further clients wait in the backlog",
                          (size_t)boss->workers->gate.limit);
        acceptor_stop(&inlet->acceptor);
        return false;
    }
    struct arrival arrival = {.listener = inlet->entrance->listener};
    arrival.fd = acceptor_take(&inlet->acceptor, &arrival.peer);
    if (arrival.fd < 0)
        gate_leave(&boss->workers->gate);
    else
        assign(inlet, worker, &arrival);
    return arrival.fd >= 0;
}

static void accept_some(struct inlet *inlet, size_t most) {
    for (size_t i = 0; i < most && accept_one(inlet); i++)
        ;
    for (size_t i = 0; i < inlet->boss->workers->count; i++)
        hand_over(inlet, &inlet->boss->handoffs[i]);
}

static void on_clients_waiting(struct acceptor *acceptor) {
    struct inlet *inlet = container_of(acceptor, struct inlet, acceptor);
    accept_some(inlet, inlet->boss->accepts_per_turn);
}

void boss_set_paused(struct boss *boss, bool paused) {
    boss->is_paused = paused;
    /* epoll reports sockets in the order that they start, so the last to be served starts last. */
    for (size_t i = 1; i <= boss->inlet_count; i++) {
        struct inlet *inlet = &boss->inlets[(boss->last_served + i) % boss->inlet_count];
        if (inlet->entrance)
            (paused ? acceptor_stop : acceptor_start)(&inlet->acceptor);
    }
}

static void on_resume(struct task *task) {
    struct boss *boss = container_of(task, struct boss, resume);
    boss_set_paused(boss, boss->is_paused);
}

int boss_init(struct boss *boss, struct loop *loop, struct workers *workers, struct worker *own) {
    *boss = (struct boss){.loop = loop, .workers = workers, .own = own, .resume.run = on_resume};
    boss->handoffs = calloc(workers->count, sizeof(struct handoff *));
    return boss->handoffs ? 0 : -ENOMEM;
}

static void leave(struct inlet *inlet, bool all_close) {
    const struct binding *binding = inlet->entrance->binding;
    if (!binding->is_inherited && (all_close || !binding->is_claimed))
        accept_some(inlet, LAST_ACCEPTS);
    acceptor_stop(&inlet->acceptor);
}

void boss_switch(struct boss *boss, const struct entrances *entrances, struct inlet *inlets) {
    for (size_t i = 0; i < boss->inlet_count; i++)
        if (boss->inlets[i].entrance)
            leave(&boss->inlets[i], !entrances);

    boss->inlets = inlets;
    boss->inlet_count = entrances ? entrances->count : 0;
    for (size_t i = 0; i < boss->inlet_count; i++) {
        const struct entrance *entrance = &entrances->items[i];
        if (entrance->role != ENTRANCE_LISTENER)
            continue;
        inlets[i] = (struct inlet){
            .acceptor = {.ready = on_clients_waiting,
                         .loop = boss->loop,
                         .fd = entrance->binding->fd},
            .entrance = entrance,
            .boss = boss,
        };
    }
    boss_set_paused(boss, boss->is_paused);
}
