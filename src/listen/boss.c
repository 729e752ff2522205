#include "listen/boss.h"

#include <errno.h>

#include "net/socket.h"

#define HANDOFF_MAX 16

/* More than any backlog holds, yet an end to it under a flood. */
#define LAST_ACCEPTS 65536

struct accepted {
    int fd;
    struct peer peer;
    struct listener *listener;
};

struct handoff {
    struct task task;
    struct worker *worker;
    size_t count;
    struct accepted clients[HANDOFF_MAX];
};

static void open_connections(struct task *task) {
    cleanup_free struct handoff *handoff = container_of(task, struct handoff, task);
    for (size_t i = 0; i < handoff->count; i++) {
        const struct accepted *accepted = &handoff->clients[i];
        connection_open(handoff->worker, accepted->listener, accepted->fd, &accepted->peer);
    }
}

/* Clients that were accepted are never dropped: a worker that is behind stops the accepting. */
static void hand_over(struct boss_acceptor *from, struct handoff **slot) {
    if (!*slot || (*slot)->count == 0)
        return;
    struct handoff *handoff = take_pointer(*slot);
    const int result = loop_offer(handoff->worker->loop, &handoff->task);
    if (result < 0) {
        loop_post(handoff->worker->loop, &handoff->task);
        acceptor_pause(&from->acceptor, -result);
    }
}

static int make_room(struct boss *boss, struct worker *worker) {
    struct handoff **slot = &boss->handoffs[worker->index];
    if (!*slot && (*slot = malloc(sizeof **slot))) {
        (*slot)->task = (struct task){.run = open_connections};
        (*slot)->worker = worker;
        (*slot)->count = 0;
    }
    return *slot ? 0 : -ENOMEM;
}

static void assign(struct boss_acceptor *from, struct worker *worker,
                   const struct accepted *accepted) {
    /* The client that made systemd start us connected before the socket had our options. */
    if (from->binding->socket->is_inherited && accepted->peer.has_ip)
        socket_tune_for_clients(accepted->fd, accepted->listener->config->keepalive);
    from->boss->last_served = (size_t)(from - from->boss->acceptors);
    worker_assign(worker, accepted->listener);
    if (worker == from->boss->own) {
        connection_open(worker, accepted->listener, accepted->fd, &accepted->peer);
        return;
    }
    struct handoff **slot = &from->boss->handoffs[worker->index];
    (*slot)->clients[(*slot)->count++] = *accepted;
    if ((*slot)->count == HANDOFF_MAX)
        hand_over(from, slot);
}

/* Returns whether there was a client. */
static bool accept_one(struct boss_acceptor *from) {
    struct boss *boss = from->boss;
    struct worker *worker = workers_choose(boss->workers, boss->own);
    if (worker != boss->own && make_room(boss, worker) < 0) {
        acceptor_pause(&from->acceptor, ENOMEM);
        return false;
    }
    if (!connection_limit_admits(&boss->workers->limit)) {
        log_warning_every(MINUTE,
                          "max_connections (%zu) is reached; further clients wait in the backlog",
                          (size_t)boss->workers->limit.max);
        acceptor_stop(&from->acceptor);
        return false;
    }
    struct accepted accepted = {.listener = from->binding->listener};
    accepted.fd = acceptor_take(&from->acceptor, &accepted.peer);
    if (accepted.fd < 0)
        connection_limit_release(&boss->workers->limit);
    else
        assign(from, worker, &accepted);
    return accepted.fd >= 0;
}

static void accept_some(struct boss_acceptor *from, size_t most) {
    for (size_t i = 0; i < most && accept_one(from); i++)
        ;
    for (size_t i = 0; i < from->boss->workers->count; i++)
        hand_over(from, &from->boss->handoffs[i]);
}

static void on_clients_waiting(struct acceptor *acceptor) {
    struct boss_acceptor *from = container_of(acceptor, struct boss_acceptor, acceptor);
    accept_some(from, from->boss->accepts_per_turn);
}

void boss_set_paused(struct boss *boss, bool paused) {
    boss->is_paused = paused;
    /* epoll reports sockets in the order that they start, so the last to be served starts last. */
    for (size_t i = 1; i <= boss->acceptor_count; i++) {
        struct boss_acceptor *from =
            &boss->acceptors[(boss->last_served + i) % boss->acceptor_count];
        (paused ? acceptor_stop : acceptor_start)(&from->acceptor);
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

void boss_switch(struct boss *boss, const struct bindings *bindings,
                 struct boss_acceptor *acceptors) {
    for (size_t i = 0; i < boss->acceptor_count; i++) {
        const struct listen_socket *socket = boss->acceptors[i].binding->socket;
        if (!socket->is_inherited && (!bindings || !socket->has_binding))
            accept_some(&boss->acceptors[i], LAST_ACCEPTS);
        acceptor_stop(&boss->acceptors[i].acceptor);
    }
    boss->acceptors = acceptors;
    boss->acceptor_count = 0;
    for (size_t i = 0; bindings && i < bindings->count; i++) {
        const struct binding *binding = &bindings->items[i];
        if (binding->role == ROLE_LISTENER)
            acceptors[boss->acceptor_count++] = (struct boss_acceptor){
                .acceptor = {.ready = on_clients_waiting,
                             .loop = boss->loop,
                             .fd = binding->socket->fd},
                .binding = binding,
                .boss = boss,
            };
    }
    boss_set_paused(boss, boss->is_paused);
}
