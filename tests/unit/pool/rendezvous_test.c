#include <string.h>

#include "unit/pool/one_pool.h"

#define CLIENTS 20000
#define HASHED "balance: source_hash, "

struct choices {
    char of[CLIENTS + 1];
};

TestSuite(rendezvous, .init = one_pool_start);

static struct client client_number(size_t number) {
    return (struct client){.request.client = ip_from_v4(
                               (const uint8_t[]){10, 0, (uint8_t)(number >> 8), (uint8_t)number})};
}

static struct choices choose_for_all(void) {
    struct choices choices = {""};
    for (size_t i = 0; i < CLIENTS; i++) {
        struct client client = client_number(i);
        choices.of[i] = arrive(&client);
        leave(&client);
    }
    return choices;
}

static void expect_share(const struct choices *choices, char letter, double share) {
    cr_expect_float_eq((double)count_of(letter, choices->of) / CLIENTS, share, 0.015,
                       "%c has %zu clients", letter, count_of(letter, choices->of));
}

/* Counts the clients that moved although `letter` had no part in it. */
static size_t needless_moves(const struct choices *before, const struct choices *after,
                             char letter) {
    size_t count = 0;
    for (size_t i = 0; i < CLIENTS; i++)
        count += before->of[i] != after->of[i] && before->of[i] != letter && after->of[i] != letter;
    return count;
}

Test(rendezvous, neighbouring_clients_spread_by_weight) {
    configure(HASHED "servers: [1, 2, {address: 3, weight: 2}, {address: 4, weight: 6}, "
                     "{address: 5, backup: true}]");
    const struct choices choices = choose_for_all();
    expect_share(&choices, 'a', 0.1);
    expect_share(&choices, 'b', 0.1);
    expect_share(&choices, 'c', 0.2);
    expect_share(&choices, 'd', 0.6);
    cr_expect_eq(count_of('e', choices.of), 0);
}

Test(rendezvous, another_instance_with_another_order_agrees) {
    configure(HASHED "servers: [1, 2, 3, 4]");
    const struct choices here = choose_for_all();
    pool = pools_get(&pools, "elsewhere");
    configure(HASHED "servers: [3, 1, 4, 2]");
    const struct choices there = choose_for_all();
    cr_expect_eq(strcmp(here.of, there.of), 0);
}

/* Instances of different versions run side by side during a roll-out. */
Test(rendezvous, the_choices_never_change_between_versions) {
    configure(HASHED "servers: [1, 2, 3, 4]");
    struct choices choices = choose_for_all();
    choices.of[24] = '\0';
    cr_expect_str_eq(choices.of, "addaaddbbcaadcadbbdacbca");
}

Test(rendezvous, a_new_server_takes_its_share_and_moves_nobody_else) {
    configure(HASHED "servers: [1, 2, 3]");
    const struct choices before = choose_for_all();
    configure(HASHED "servers: [1, 4, 2, 3]");
    const struct choices after = choose_for_all();
    expect_share(&after, 'd', 0.25);
    cr_expect_eq(needless_moves(&before, &after, 'd'), 0);
}

Test(rendezvous, a_server_that_is_down_lends_its_clients_evenly_and_gets_them_back) {
    configure(HASHED "servers: [1, 2, 3], check: true");
    set_health("abc", HEALTH_UP);
    const struct choices before = choose_for_all();
    set_health("b", HEALTH_DOWN);
    const struct choices during = choose_for_all();
    expect_share(&during, 'a', 0.5);
    expect_share(&during, 'c', 0.5);
    cr_expect_eq(needless_moves(&before, &during, 'b'), 0);
    set_health("b", HEALTH_UP);
    const struct choices after = choose_for_all();
    cr_expect_eq(strcmp(before.of, after.of), 0);
}

Test(rendezvous, a_client_waits_for_its_own_servers_first_result) {
    configure(HASHED "servers: [1, 2], check: true");
    set_health("a", HEALTH_UP);
    const struct choices choices = choose_for_all();
    expect_share(&choices, '?', 0.5);
    struct client client = client_number((size_t)(strchr(choices.of, '?') - choices.of));
    arrive(&client);
    set_health("b", HEALTH_UP);
    cr_expect_eq(outcome(&client), 'b');
}

Test(rendezvous, a_retry_goes_to_the_other_server_and_then_the_backup) {
    configure(HASHED "servers: [1, 2, {address: 3, backup: true}]");
    struct client client = client_number(0);
    const char own = arrive(&client);
    cr_expect_eq(fail_and_retry(&client), own == 'a' ? 'b' : 'a');
    cr_expect_eq(fail_and_retry(&client), 'c');
}
