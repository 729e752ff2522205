#include "unit/connection/one_worker.h"

#include <signal.h>

#include "handler/relay.h"

#define MAX_PIPES 8
#define TIME_STEP (10 * MILLISECOND)

/* What one image of the daemon has. */
struct image {
    struct workers workers;
    struct pools pools;
    struct listeners listeners;
};

struct worker *worker;
struct listener *listener;

static struct image first;
static struct tuning_config tuning;
static int listening_fd;

/* A group's loops have the real clock, so the worker is moved over to the simulated one. */
static void start_image(struct image *image) {
    struct group *group;
    cr_assert_eq(group_new("worker", 1, NULL, &group), 0);
    cr_assert_eq(workers_init(&image->workers, group, MAX_PIPES, relay_on_moved), 0);
    image->workers.limit.max = SIZE_MAX;
    blocklist_init(&image->workers.blocklist, simulated_loop);
    pools_init(&image->pools, simulated_loop, NULL);
    listeners_init(&image->listeners, simulated_loop);
    image->listeners.stats.worker_count = 1;
    worker = &image->workers.each[0];
    worker->loop = worker->buffers.loop = worker->pump.loop = simulated_loop;
    loop_set_io_step(simulated_loop, &worker->pump.step);
    pump_tune(&worker->pump, &tuning);
}

static void apply(const struct config *config) {
    for (size_t i = 0; i < config->pool_count; i++) {
        struct pool *pool = pools_get(&first.pools, config->pools[i].name);
        stage_settings(pool, &config->pools[i]);
        pool_commit(pool);
    }
    listener = listener_new(config_part_copy(PART_LISTENER, &config->listeners[0]));
    cr_assert(listener && listener_link_pools(listener, &first.pools) == 0);
    cr_assert_eq(listener_set_stats(listener, &first.listeners, NULL), 0);
    listener_publish(listener);
}

void start_listener(const char *keys) {
    signal(SIGPIPE, SIG_IGN);
    simulation_start();
    log_set_level(LEVEL_ERROR);
    struct address address;
    listening_fd = listen_on_loopback(&address);
    cleanup_config struct config *config =
        config_of("{listeners: {front: {listen: 0, %s}}, pools: {server: {servers: [%u]}}}", keys,
                  address_peer(&address).port);
    tuning = config->tuning;
    start_image(&first);
    apply(config);
}

static int open_client(struct pair pair, struct peer client) {
    cr_assert(connection_limit_admits(&worker->workers->limit));
    worker_assign(worker, listener);
    connection_open(worker, listener, pair.near, &client);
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
    turn_until(!newest()->setup);
    return accept_from(listening_fd);
}

struct connection *newest(void) {
    return LIST_FIRST(&worker->connections);
}

bool is_in_state(const char *name) {
    return newest() && strcmp(pipeline_state_name(newest()), name) == 0;
}

uint64_t count(enum counter_id id) {
    return listener_stats_totals(listener->terms->stats).values[id];
}

void let_pass(nanos duration) {
    turn();
    for (; duration > 0; duration -= TIME_STEP)
        pass_time(MIN(duration, TIME_STEP));
}
