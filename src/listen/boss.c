#include "listen/boss.h"

#include <errno.h>
#include <sched.h>

#include "net/socket.h"

#define HANDOFF_MAX 16

/* More than any backlog holds, yet an end to it under a flood. */
#define LAST_ACCEPTS 65536

/* For each worker, how many batches a boss keeps once a burst is over. */
#define HANDOFFS_KEPT 16

/* Wake-ups that are closer together than this are worth merging. */
#define RAPID_WAKE_UP (500 * MICROSECOND)

struct accepted {
    int fd;
    struct peer peer;
};

/* A batch of one listener's clients. The worker sends it back to be used again. */
struct handoff {
    struct task task;
    struct boss *boss;
    struct worker *worker;
    struct listener *listener;
    struct handoff *next_spare;
    size_t count;
    struct accepted clients[HANDOFF_MAX];
};

static void open_connections(struct task *task) {
    struct handoff *handoff = container_of(task, struct handoff, task);
    for (size_t i = 0; i < handoff->count; i++) {
        const struct accepted *accepted = &handoff->clients[i];
        connection_open(handoff->worker, handoff->listener, accepted->fd, &accepted->peer);
    }
    struct boss *boss = handoff->boss;
    if (boss->handoff_count > HANDOFFS_KEPT * boss->workers->count) {
        boss->handoff_count--;
        free(handoff);
        return;
    }
    handoff->next_spare = boss->returned;
    while (!atomic_compare_exchange_weak(&boss->returned, &handoff->next_spare, handoff))
        ;
}

/* Makes sure that there is a batch to fill for the worker. */
static int prepare_handoff(struct boss *boss, struct worker *worker) {
    if (boss->handoffs[worker->index])
        return 0;
    struct handoff *handoff = boss->spares ?: atomic_exchange(&boss->returned, NULL);
    if (!handoff) {
        if (!(handoff = malloc(sizeof *handoff)))
            return -ENOMEM;
        *handoff = (struct handoff){.task.run = open_connections, .boss = boss};
        boss->handoff_count++;
    }
    boss->spares = handoff->next_spare;
    handoff->worker = worker;
    boss->handoffs[worker->index] = handoff;
    return 0;
}

/* Clients that were accepted are never dropped: a worker that is behind stops the accepting. */
static void hand_over(struct boss_acceptor *from, size_t index) {
    struct boss *boss = from->boss;
    if (boss->unsent[index] == 0)
        return;
    struct handoff *handoff = take_pointer(boss->handoffs[index]);
    handoff->listener = from->binding->listener;
    handoff->count = boss->unsent[index];
    boss->unsent[index] = 0;
    worker_assign(handoff->worker, handoff->listener, handoff->count);
    const int result = loop_offer(handoff->worker->loop, &handoff->task);
    if (result < 0) {
        loop_post(handoff->worker->loop, &handoff->task);
        acceptor_pause(&from->acceptor, -result);
    }
}

static void assign(struct boss_acceptor *from, struct worker *worker,
                   const struct accepted *accepted) {
    struct boss *boss = from->boss;
    struct listener *listener = from->binding->listener;
    /* The client that made systemd start us connected before the socket had our options. */
    if (from->binding->socket->is_inherited && accepted->peer.has_ip)
        socket_tune_for_clients(accepted->fd, listener->config->keepalive);
    boss->last_served = (size_t)(from - boss->acceptors);
    if (worker == boss->own) {
        worker_assign(worker, listener, 1);
        connection_open(worker, listener, accepted->fd, &accepted->peer);
        return;
    }
    boss->handoffs[worker->index]->clients[boss->unsent[worker->index]++] = *accepted;
    if (boss->unsent[worker->index] == HANDOFF_MAX)
        hand_over(from, worker->index);
}

/* Returns whether there was a client. */
static bool accept_one(struct boss_acceptor *from) {
    struct boss *boss = from->boss;
    struct worker *worker = workers_choose(boss->workers, boss->own, boss->unsent);
    if (worker != boss->own && prepare_handoff(boss, worker) < 0) {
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
    struct accepted accepted;
    accepted.fd = acceptor_take(&from->acceptor, &accepted.peer);
    if (accepted.fd < 0)
        connection_limit_release(&boss->workers->limit);
    else
        assign(from, worker, &accepted);
    return accepted.fd >= 0;
}

/* Returns whether it stopped at `most`, so that more may be waiting. */
static bool accept_some(struct boss_acceptor *from, size_t most) {
    size_t count = 0;
    while (count < most && accept_one(from))
        count++;
    for (size_t i = 0; i < from->boss->workers->count; i++)
        hand_over(from, i);
    return count == most;
}

/*
 * On a CPU that it shares, a boss that sleeps is woken by each client, and preempts the very
 * threads that it feeds. One that yields stays runnable, and finds a batch when its turn comes. On
 * a CPU of its own, this returns at once.
 */
static void yield_cpu(struct task *task) {
    (void)task;
    sched_yield();
}

static void on_clients_waiting(struct acceptor *acceptor) {
    struct boss_acceptor *from = container_of(acceptor, struct boss_acceptor, acceptor);
    struct boss *boss = from->boss;
    const bool has_more = accept_some(from, boss->accepts_per_turn);
    const nanos now = loop_now(boss->loop);
    if (!boss->own && !has_more && now - boss->accepted_at < RAPID_WAKE_UP)
        loop_defer(boss->loop, &boss->yield);
    boss->accepted_at = now;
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
    *boss = (struct boss){.loop = loop,
                          .workers = workers,
                          .own = own,
                          .handoffs = calloc(workers->count, sizeof(struct handoff *)),
                          .unsent = calloc(workers->count, sizeof *boss->unsent),
                          .yield.run = yield_cpu,
                          .resume.run = on_resume};
    return boss->handoffs && boss->unsent ? 0 : -ENOMEM;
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
