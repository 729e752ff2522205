/* The queue against a model that asks every waiting client again, in order, after each step. */
#include "unit/pool/one_pool.h"

#define CLIENTS 12
#define PRIMARIES 3
#define BACKUP PRIMARIES
#define SERVERS (PRIMARIES + 1)
#define STEPS 20000
#define LIMITED                                                                                    \
    "servers: [{address: 1, max_connections: 1}, {address: 2, max_connections: 2}, {address: 3, "  \
    "max_connections: 1}"

struct modelled {
    struct client client;
    char state;     /* as arrive() gives it, or 0 while it is away */
    unsigned tried; /* a bit for each server */
};

static const unsigned limits[SERVERS] = {1, 2, 1, 1};
static struct modelled clients[CLIENTS], *queue[CLIENTS];
static size_t queue_length;
static unsigned active[SERVERS], up, step, served_retries;

TestSuite(waiting_model, .init = one_pool_start);

static void depart(struct modelled *modelled) {
    balance_finish(&modelled->client.request);
    modelled->state = 0;
    modelled->tried = 0;
}

/* Any free server may be granted: which one is the balancing method's business. */
static void check_answer(struct modelled *modelled, char answer) {
    const unsigned usable = ((up & ~(1U << BACKUP)) ?: up) & ~modelled->tried;
    unsigned with_room = 0;
    for (unsigned i = 0; i < SERVERS; i++)
        with_room |= active[i] < limits[i] ? usable & 1U << i : 0;
    const bool is_right = with_room ? answer >= 'a' && with_room >> (answer - 'a') & 1
                                    : answer == (usable ? '?' : '-');
    cr_assert(is_right, "step %u: got %c with usable %#x, free %#x", step, answer, usable,
              with_room);
    modelled->state = answer;
    if (answer == '?')
        queue[queue_length++] = modelled;
    else if (answer == '-')
        depart(modelled);
    else
        active[answer - 'a']++;
}

static void check_queue(void) {
    const size_t length = queue_length;
    queue_length = 0;
    for (size_t i = 0; i < length; i++) {
        struct modelled *modelled = queue[i];
        if (modelled->state == '?')
            check_answer(modelled, outcome(&modelled->client));
        served_retries += modelled->tried && modelled->state >= 'a';
    }
}

static void move_client(struct modelled *modelled, bool fails) {
    struct server_request *request = &modelled->client.request;
    if (modelled->state == 0) {
        check_answer(modelled, arrive(&modelled->client));
        return;
    }
    if (modelled->state != '?')
        active[modelled->state - 'a']--;
    if (modelled->state != '?' && fails) {
        modelled->tried |= 1U << (modelled->state - 'a');
        balance_fail(request, request->server, true, simulated_now);
        check_queue();
        check_answer(modelled, arrive(&modelled->client));
    } else if (!fails) {
        leave(&modelled->client);
        depart(modelled);
    }
}

static void run(unsigned seed, unsigned servers) {
    up = (1U << servers) - 1;
    for (step = 0; step < STEPS; step++) {
        const unsigned choice = rand_r(&seed) % 40, index = rand_r(&seed);
        if (choice < 2) {
            up ^= 1U << index % servers;
            set_drained((char)('a' + index % servers), !(up >> index % servers & 1));
        } else if (choice == 2) {
            simulated_now += BACK_OFF_TIME / 2;
        } else if (choice == 3) {
            cr_assert_eq(pool_stage(pool, pool->set->settings), 0);
            pool_commit(pool);
        } else {
            move_client(&clients[index % CLIENTS], choice % 3 > 0);
        }
        check_queue();
    }
    cr_expect_gt(served_retries, 100, "too few retries waited for the run to mean much");
}

static void run_checked(unsigned seed, const char *balance) {
    configure(LIMITED ", {address: 4, max_connections: 1, backup: true}], check: true, balance: %s",
              balance);
    set_health("abcd", HEALTH_UP);
    run(seed, SERVERS);
}

Test(waiting_model, round_robin_with_checks_and_a_backup) {
    run_checked(1, "round_robin");
}

Test(waiting_model, least_connections_with_checks_and_a_backup) {
    run_checked(2, "least_connections");
}

Test(waiting_model, source_hash_with_checks_and_a_backup) {
    run_checked(3, "source_hash");
}

Test(waiting_model, servers_that_back_off_without_checks) {
    configure(LIMITED "]");
    run(4, PRIMARIES);
}
