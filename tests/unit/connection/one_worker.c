#include "unit/connection/one_worker.h"

#include <signal.h>

#define MAX_PIPES 8
#define TIME_STEP (10 * MILLISECOND)

struct workers workers;
struct worker *worker;
struct listener listener;

static struct pools pools;
static struct lease lease = {.holders = 1};
static int listening_fd;

/* A group's loops have the real clock, so the worker is moved over to the simulated one. */
static void start_worker(const struct tuning_config *tuning) {
    cr_assert_eq(workers_init(&workers, 1, MAX_PIPES, simulated_loop), 0);
    workers.gate.limit = SIZE_MAX;
    worker = &workers.each[0];
    worker->loop = worker->buffers.loop = worker->pump.loop = simulated_loop;
    loop_set_io_step(simulated_loop, &worker->pump.step);
    pump_tune(&worker->pump, tuning);
}

static void start_pools(struct shared_config *owner) {
    pools.loop = simulated_loop;
    for (size_t i = 0; i < owner->config->pool_count; i++) {
        const struct pool_config *config = &owner->config->pools[i];
        struct pool *pool = pools_get(&pools, config->name);
        cr_assert_eq(pool_stage(pool, &(struct pool_settings){.config = config, .owner = owner}),
                     0);
        pool_commit(pool);
    }
}

void start_listener(const char *keys) {
    signal(SIGPIPE, SIG_IGN);
    simulation_start();
    log_set_level(LEVEL_ERROR);
    struct address address;
    listening_fd = listen_on_loopback(&address);
    struct config *config =
        config_of("{listeners: {front: {listen: 0, %s}}, pools: {server: {servers: [%u]}}}", keys,
                  address_peer(&address).port);
    start_worker(&config->tuning);
    start_pools(shared_config_new(config));
    cr_assert_eq(listener_init(&listener, &config->listeners[0], &lease), 0);
    listener_link(&listener, &pools);
    listener.account = account_new(1);
    listener.account->counts_sources = listener.config->limits.per_source > 0;
}

static int open_client(struct pair pair, struct peer client) {
    cr_assert(gate_enter(&workers.gate));
    worker_take_on(worker, &listener);
    connection_open(worker, &listener, pair.near, &client);
    turn();
    return pair.far;
}

int open_tcp_client(const char *from) {
    return open_client(tcp_pair(), (struct peer){.ip = ip_of(from), .has_ip = true});
}

int open_unix_client(void) {
    return open_client(unix_pair(), (struct peer){0});
}

int accept_server(void) {
    turn_until(newest()->state >= STATE_OPEN);
    return accept_from(listening_fd);
}

struct connection *newest(void) {
    return LIST_FIRST(&worker->connections);
}

uint64_t count(enum counter_id id) {
    return account_totals(listener.account).values[id];
}

void let_pass(nanos duration) {
    turn();
    for (; duration > 0; duration -= TIME_STEP)
        pass_time(MIN(duration, TIME_STEP));
}
