#include "unit/connection/one_worker.h"

#include <signal.h>

#include "handler/relay.h"
#include "unit/saving.h"

#define MAX_PIPES 8
#define TIME_STEP (10 * MILLISECOND)

/* What one image of the daemon has. */
struct image {
    struct workers workers;
    struct pools pools;
    struct listeners listeners;
    struct loop *loop;
};

struct worker *worker;
struct listener *listener;

static struct image first, second;
static struct tuning_config tuning;
static int listening_fd;
static size_t worker_count = 1;

/* A group's loops have the real clock, so each worker is moved over to a simulated one. */
static void simulate(struct worker *simulated, struct loop *loop) {
    simulated->loop = simulated->buffers.loop = simulated->pump.loop = loop;
    loop_set_io_step(loop, &simulated->pump.step);
    pump_tune(&simulated->pump, &tuning);
}

static void start_image(struct image *image) {
    struct group *group;
    cr_assert_eq(group_new("worker", worker_count, NULL, &group), 0);
    cr_assert_eq(workers_init(&image->workers, group, MAX_PIPES, relay_on_moved), 0);
    image->loop = simulated_loop;
    image->workers.limit.max = SIZE_MAX;
    blocklist_init(&image->workers.blocklist, simulated_loop);
    pools_init(&image->pools, simulated_loop, NULL);
    listeners_init(&image->listeners, simulated_loop);
    image->listeners.stats.worker_count = image->pools.worker_count = worker_count;
    worker = &image->workers.each[0];
    simulate(worker, simulated_loop);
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
        config_of("{listeners: {front: {listen: 0, %s}}, pools: {server: {servers: [%u]}, "
                  "single: {servers: [{address: %u, max_connections: 1}]}}}",
                  keys, address_port(&address), address_port(&address));
    tuning = config->tuning;
    start_image(&first);
    apply(config);
}

struct worker *start_listener_with_two_workers(const char *keys) {
    worker_count = 2;
    start_listener(keys);
    simulate(&first.workers.each[1], new_simulated_loop(NULL));
    return &first.workers.each[1];
}

void upgrade_worker(bool keeps_loop) {
    static struct state_writer writer = {.fd = -1};
    static struct state_reader reader;
    pools_save_settings(&first.pools, &writer);
    listeners_save_settings(&first.listeners, &writer);
    pools_save_servers(&first.pools, &writer);
    listeners_save_counters(&first.listeners, &writer);
    workers_save(&first.workers, &writer);
    read_back(&writer, &reader);

    const struct loop_descriptors inherited = loop_descriptors(first.loop);
    simulated_loop = new_simulated_loop(keeps_loop ? &inherited : NULL);
    start_image(&second);
    cr_assert_eq(pools_restore(&second.pools, &reader), 0);
    cr_assert_eq(listeners_restore(&second.listeners, &second.pools, &reader), 0);
    cr_assert_eq(workers_restore(&second.workers, keeps_loop, &second.pools, &reader), 0);
    listener = state_object(&reader, STATE_LISTENER, 1);
}

static int open_client(struct pair pair, struct peer client) {
    cr_assert(connection_limit_admits(&worker->workers->limit));
    worker_assign(worker, listener, 1);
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
    return accept_next_server();
}

int accept_next_server(void) {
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
