#include "control/diagnosis.h"

#include <criterion/criterion.h>

#define MS MILLISECOND

static struct server_evidence servers[5];
static struct client_evidence clients[2];
static struct worker_evidence worker;
static struct pool_evidence pool;
static struct diagnosis evidence, result;

static void set_replies(struct server_evidence *server, nanos mean) {
    server->replies.mean = mean;
    server->replies.slow_count = mean >= SLOW_REPLY_MIN ? server->replies.count : 0;
}

static void set_all_replies(nanos mean, nanos usual) {
    for (size_t i = 0; i < ARRAY_SIZE(servers); i++) {
        set_replies(&servers[i], mean);
        servers[i].replies.usual = usual;
    }
}

/* Five servers that have long replied in a millisecond, to ten connections from two clients. */
static void set_up(void) {
    static const char *const labels[] = {"a", "b", "c", "d", "e"};
    const struct leg_evidence leg = {1000, .measured = 5, .round_trip_sum = MS};
    for (size_t i = 0; i < ARRAY_SIZE(servers); i++)
        servers[i] = (struct server_evidence){
            .pool_name = "db",
            .label = labels[i],
            .is_selected = true,
            .replies = {.count = 1000, .mean = MS, .usual = MS, .usual_seconds = 600},
            .connects_ever = 10,
            .replies_ever = 100000,
            .leg = leg};
    for (size_t i = 0; i < ARRAY_SIZE(clients); i++)
        clients[i] = (struct client_evidence){
            .peer = {.ip = ip_from_v4((const uint8_t[]){192, 0, 2, (uint8_t)i}), .has_ip = true},
            .leg = leg};
    pool = (struct pool_evidence){"db", servers, 5, .servers_up = 5, .is_selected = true};
    evidence = (struct diagnosis){
        &pool,        servers,   clients, &worker, 1, 5, 2, 1, .client_leg = {2000, .measured = 10},
        .active = 10, .now = DAY};
}

TestSuite(diagnosis, .init = set_up);

static const char *judge(void) {
    result = evidence;
    worker.cause = CAUSE_NONE;
    cr_assert_eq(diagnosis_judge(&result), 0);
    return verdict_names[result.verdict];
}

#define expect_verdict(word) cr_assert_str_eq(judge(), word)

#define expect_cannot_tell() cr_assert(strcmp(judge(), "healthy") == 0 && !result.is_certain)

static void expect_sentence(bool names_clients, const char *sentence) {
    cleanup_buffer struct buffer text = {0};
    diagnosis_summarize(&result, names_clients, &text);
    cr_assert_str_eq(buffer_text(&text), sentence);
}

Test(diagnosis, is_certain_only_with_traffic_that_it_can_see) {
    expect_verdict("healthy");
    cr_assert(result.is_certain);
    evidence.offloaded = evidence.active;
    expect_verdict("healthy");
    cr_assert(!result.is_certain);
}

Test(diagnosis, measures_a_server_against_its_own_past) {
    set_all_replies(9 * MS, MS);
    expect_verdict("healthy");
    set_all_replies(500 * MS, 200 * MS);
    expect_verdict("healthy");
    set_replies(&servers[3], 700 * MS);
    expect_verdict("server_slow");
    expect_sentence(
        true, "Server d in pool db is slow: it takes 700ms to reply, against its usual 200ms.");
}

Test(diagnosis, measures_a_server_against_the_rest_of_its_pool) {
    servers[1].replies.usual = 50 * MS;
    set_replies(&servers[1], 50 * MS);
    for (pool.server_count = 2; pool.server_count <= 5; pool.server_count++) {
        expect_verdict("server_slow");
        cr_assert(result.worst == 1 && result.affected_count == 1);
    }
}

Test(diagnosis, names_the_worst_of_several_servers) {
    set_all_replies(50 * MS, MS);
    set_replies(&servers[2], 90 * MS);
    expect_verdict("server_slow");
    cr_assert(result.worst == 2 && result.affected_count == 5);
}

Test(diagnosis, does_not_take_slowness_from_the_start_for_usual_unless_it_is_a_stream) {
    set_all_replies(50 * MS, 50 * MS);
    servers[0].replies.usual_seconds = 5;
    expect_cannot_tell();
    expect_sentence(true, "Cannot tell: server a in pool db takes 50ms to reply, and has had too "
                          "little traffic to show whether that is usual.");
    set_all_replies(100 * MS, 100 * MS);
    expect_verdict("server_slow");
    servers[0].follow_ups_ever = servers[0].replies_ever;
    expect_verdict("healthy");
}

Test(diagnosis, ignores_a_mean_that_a_few_replies_have_raised) {
    set_replies(&servers[0], 60 * MS);
    servers[0].replies.slow_count = 1;
    expect_verdict("healthy");
    servers[0].replies.count = 3;
    expect_verdict("healthy");
}

Test(diagnosis, takes_the_networks_share_out_of_the_reply_time) {
    set_replies(&servers[0], 80 * MS);
    servers[0].leg.round_trip_sum = 70 * MS * servers[0].leg.measured;
    expect_verdict("server_network");
    expect_sentence(
        true, "The network to server a in pool db is slow: it takes 70ms of each 80ms reply.");
    set_replies(&servers[0], 200 * MS);
    expect_verdict("server_slow");
    cr_assert_eq(servers[0].own_time, 130 * MS);
}

Test(diagnosis, believes_a_new_connections_round_trip_over_older_ones) {
    set_replies(&servers[0], 21 * MS);
    servers[0].leg.ack_time_sum = 21 * MS * servers[0].leg.measured;
    expect_verdict("server_slow");
    cleanup_json json_t *notes = diagnosis_notes(&result);
    cr_assert_eq(json_array_size(notes), 1);
    servers[0].new_leg = (struct leg_evidence){.measured = 1, .round_trip_sum = 20 * MS};
    expect_verdict("server_network");
}

Test(diagnosis, blames_loss_unless_the_server_is_far_slower_than_that_explains) {
    servers[0].leg.retransmissions = 4;
    expect_verdict("healthy");
    servers[0].leg.retransmissions = 100;
    set_replies(&servers[0], 40 * MS);
    expect_verdict("server_network");
    set_replies(&servers[0], SECOND);
    expect_verdict("server_slow");
}

Test(diagnosis, takes_the_workers_lag_out_of_the_reply_time) {
    set_all_replies(12 * MS, MS);
    worker.load = (struct worker_load){.late = 300 * MS, .ticks = 30};
    expect_verdict("healthy");
    worker.load.late = SECOND;
    expect_verdict("proxy_busy");
}

Test(diagnosis, calls_a_saturated_worker_busy_unless_it_moves_bulk) {
    worker.load.cpu = SAMPLE_WINDOW;
    expect_verdict("proxy_busy");
    expect_sentence(true, "Culvert itself is overloaded: worker 0 uses 100% of a CPU.");
    worker.load.bytes = 3000 * MIB;
    expect_verdict("healthy");
    evidence.limit_reached = 10;
    expect_verdict("proxy_busy");
}

Test(diagnosis, knows_when_a_reply_is_overdue) {
    struct server_evidence *server = &servers[0];
    cr_assert(!reply_is_overdue(server, STREAK_ONE, 2 * SECOND));
    cr_assert(!reply_is_overdue(server, STREAK_MANY, 900 * MS));
    cr_assert(!reply_is_overdue(server, STREAK_MANY, HOUR));
    server->replies.count = 0;
    cr_assert(reply_is_overdue(server, STREAK_MANY, HOUR));

    server->replies_ever = server->connects_ever; /* as for HTTP */
    cr_assert(reply_is_overdue(server, STREAK_NONE, 2 * SECOND));
    server->replies_ever = 0; /* as for syslog */
    cr_assert(!reply_is_overdue(server, STREAK_NONE, 2 * SECOND));
    server->replies_ever = server->connects_ever;
    server->replies.usual = 20 * SECOND;
    cr_assert(!reply_is_overdue(server, STREAK_MANY, 30 * SECOND));
    server->follow_ups_ever = server->connects_ever;
    cr_assert(!reply_is_overdue(server, STREAK_MANY, HOUR));
}

Test(diagnosis, lets_one_long_query_pass_among_many_quick_ones) {
    servers[0].overdue = 1;
    expect_verdict("healthy");
    servers[0].replies.count = 10;
    expect_verdict("server_slow");
}

Test(diagnosis, blames_long_waits_only_on_a_server_that_has_stopped_its_short_replies) {
    evidence.server_count = pool.server_count = 1;
    struct recent_replies *replies = &servers[0].replies;
    *replies = (struct recent_replies){.count = 12,
                                       .slow_count = 2,
                                       .long_count = 2,
                                       .mean = 334 * MS,
                                       .short_mean = MS,
                                       .usual = MS,
                                       .short_ever = 1000,
                                       .short_at = DAY,
                                       .long_since = DAY - 10 * SECOND,
                                       .long_at = DAY};
    expect_cannot_tell();
    replies->short_at = DAY - 5 * SECOND;
    expect_cannot_tell();
    replies->short_at = replies->long_since;
    expect_verdict("server_slow");
    replies->short_ever = 3;
    expect_cannot_tell();
    replies->short_mean = 200 * MS;
    replies->slow_count = replies->count;
    expect_verdict("server_slow");
}

Test(diagnosis, lets_one_client_among_many_have_its_own_trouble) {
    clients[1].leg.stalled = 1;
    expect_verdict("client_slow");
    expect_sentence(true, "Client 192.0.2.1 is slow to read what it is sent, on 1 connection.");
    expect_sentence(false, "A client is slow to read what it is sent, on 1 connection.");
    evidence.active = 1000;
    expect_verdict("healthy");
    cr_assert_eq(clients[1].cause, CAUSE_CLIENT_STALLED);
}

Test(diagnosis, finds_distance_and_loss_that_is_spread_over_clients) {
    evidence.client_leg.retransmissions = 200;
    expect_verdict("client_network");
    expect_sentence(true,
                    "The network to the clients is losing packets: 10% had to be sent again.");
    evidence.client_leg.retransmissions = 0;
    clients[0].leg.round_trip_sum = SECOND;
    expect_verdict("client_network");
    expect_sentence(false, "The network to a client is slow: a round trip takes 200ms.");
}

Test(diagnosis, lets_a_dead_pool_that_no_one_asks_for_hide_nothing) {
    pool.servers_up = 0;
    expect_verdict("healthy");
    cleanup_json json_t *notes = diagnosis_notes(&result);
    cr_assert_str_eq(json_string_value(json_array_get(notes, 0)),
                     "Pool db has no server up, and no client is asking for one.");
    evidence.active = 0;
    expect_verdict("no_server");
    evidence.active = 10;
    clients[0].leg.stalled = 5;
    expect_verdict("client_slow");
    pool.refused = 1;
    expect_verdict("no_server");
}

Test(diagnosis, only_notes_one_refusal_among_many_connections) {
    evidence.active = 11;
    pool.refused = 1;
    expect_verdict("healthy");
    pool.refused = 2;
    expect_verdict("no_server");
}
