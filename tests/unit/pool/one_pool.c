#include "unit/pool/one_pool.h"

#include <stdio.h>
#include <string.h>

struct pools pools;
struct pool *pool;
unsigned servers_lost;
size_t probe_limit = SIZE_MAX;

static void find_no_loops(struct pool *joined, struct member_list *members) {
    (void)joined, (void)members;
}

static void ignore_resize(struct pools *all) {
    (void)all;
}

static size_t read_probe_limit(struct pools *all) {
    (void)all;
    return probe_limit;
}

static void count_loss(struct pools *all) {
    (void)all;
    servers_lost++;
}

void one_pool_start(void) {
    simulation_start();
    log_set_level(LEVEL_ERROR);
    static const struct pool_hooks hooks = {find_no_loops, count_loss, read_probe_limit,
                                            ignore_resize};
    pools_init(&pools, simulated_loop, &hooks);
    pool = pools_get(&pools, "db");
    cr_assert(pool);
}

void stage(const char *keys, ...) {
    cleanup_buffer struct buffer text = {0};
    va_list values;
    va_start(values, keys);
    buffer_vprintf(&text, keys, values);
    va_end(values);
    cleanup_config struct config *config =
        config_of("{listeners: {front: {listen: 0, to: db}}, pools: {db: {%s}}}", text.data);
    stage_settings(pool, &config->pools[0]);
}

void answer_with_targets(const struct target *targets, size_t count) {
    struct host_name *name = pool->host_names;
    free(name->targets);
    name->targets = calloc(count + 1, sizeof *targets);
    cr_assert(name->targets);
    memcpy(name->targets, targets, count * sizeof *targets);
    name->target_count = count;
    name->has_result = true;
    cr_assert_eq(pool_follow_name(name), 0);
}

void answer_with(const char *first, const char *second) {
    const struct target targets[] = {{.address = address_of(first)},
                                     {.address = address_of(second ? second : first)}};
    answer_with_targets(targets, second ? 2 : 1);
}

struct server *server_named(const char *label) {
    struct server *found;
    HASH_FIND_STR(pool->servers, label, found);
    return found;
}

struct server *server(char letter) {
    char label[ADDRESS_TEXT_MAX];
    snprintf(label, sizeof label, "127.0.0.1:%d", letter - 'a' + 1);
    return server_named(label);
}

void set_health(const char *letters, enum health health) {
    for (; *letters; letters++)
        server_set_health(server(*letters), health, "the test says so");
}

void set_drained(char letter, bool drained) {
    server_set_drained(server(letter), &(struct selector){0}, drained, 0);
}

static void on_answered(struct task *task) {
    container_of(task, struct client, request.answered)->is_answered = true;
}

static char letter_of(const struct server *granted) {
    return (char)(granted ? 'a' - 1 + address_peer(&granted->address).port : '-');
}

char arrive(struct client *client) {
    struct server_request *request = &client->request;
    request->pool = pool;
    request->loop = request->loop ? request->loop : simulated_loop;
    request->answered.run = on_answered;
    client->is_answered = false;
    if (balance_acquire(request, simulated_now) == ANSWER_WAIT)
        return '?';
    return letter_of(request->server);
}

char fail_and_retry(struct client *client) {
    balance_fail(&client->request, client->request.server, true, simulated_now);
    return arrive(client);
}

char outcome(const struct client *client) {
    loop_turn(client->request.loop, false);
    return (char)(client->is_answered ? letter_of(client->request.server) : '?');
}

void leave(struct client *client) {
    balance_withdraw(&client->request);
    if (client->request.server)
        balance_release(take_pointer(client->request.server), simulated_now);
}

const char *visits(size_t count) {
    static char letters[64 * KIB];
    cr_assert_lt(count, sizeof letters);
    for (size_t i = 0; i < count; i++) {
        struct client client = {0};
        letters[i] = arrive(&client);
        leave(&client);
    }
    letters[count] = '\0';
    return letters;
}

size_t count_of(char letter, const char *letters) {
    size_t count = 0;
    for (; *letters; letters++)
        count += *letters == letter;
    return count;
}
