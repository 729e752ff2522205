/*
 * Each allocation and system call on a connection's path fails in turn. The connection may be lost,
 * but neither of its ends may take a damaged stream for a whole one, and no other may notice.
 *
 * Each round has a daemon of its own, since one that has seen a fault rests its server or does
 * without pipes for a while. The harness then checks every one of them for leaks.
 */
#include "faults/rounds.h"
#include "support/harness.h"
#include "support/openings.h"

#define DEPTH 12
#define UPLOAD 1
#define DOWNLOAD 2
#define BATCHED_CLIENTS 3

struct exchange {
    const char *keys;      /* the listener's */
    const char *pool_keys; /* each followed by a comma */
    bool has_opening;      /* a PROXY line and a ClientHello come first, at both ends */
    bool server_resets;    /* after its reply */
    size_t size;           /* each way */
};

static atomic_uint clients_served;
static atomic_bool upload_was_damaged;

static struct bytes hello(void) {
    return client_hello("db.test");
}

/* These return 0, or what ended the stream: -ECONNRESET for a cut, -EBADMSG for damage. */

static int end_of(ssize_t result) {
    return result < 0 ? (int)result : -EBADMSG;
}

static int take_opening(int fd) {
    const struct bytes wanted = hello();
    char byte = 0;
    ssize_t result = 1;
    while (result > 0 && byte != '\n')
        result = try_receive(fd, &byte, 1);
    for (size_t i = 0; result > 0 && i < wanted.size; i++)
        if ((result = try_receive(fd, &byte, 1)) > 0 && byte != wanted.data[i])
            return -EBADMSG;
    return result > 0 ? 0 : end_of(result);
}

static int take_stream(int fd, uint64_t seed, size_t size) {
    struct payload payload = {.seed = seed};
    char chunk[64 * KIB];
    ssize_t result;
    while ((result = try_receive(fd, chunk, sizeof chunk)) > 0)
        if (!payload_matches(&payload, chunk, result))
            return -EBADMSG;
    return result == 0 && payload.offset == size ? 0 : end_of(result);
}

static void serve(int fd, const void *context) {
    const struct exchange *exchange = context;
    int result = exchange->has_opening ? take_opening(fd) : 0;
    if (result == 0)
        result = take_stream(fd, UPLOAD, exchange->size);
    if (result == 0)
        payload_try_send(fd, &(struct payload){.seed = DOWNLOAD}, exchange->size);
    else if (result != -ECONNRESET)
        upload_was_damaged = true;
    if (result != 0 || exchange->server_resets)
        setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
    clients_served++;
}

static int play_client(const char *address, const struct exchange *exchange) {
    static const char header[] = "PROXY TCP4 10.0.0.1 10.0.0.2 1000 443\r\n";
    cleanup_close int fd = try_connect(NULL, address);
    int result = MIN(fd, 0);
    if (result == 0 && exchange->has_opening)
        result = try_send(fd, header, strlen(header)) ?: try_send(fd, hello().data, hello().size);
    if (result == 0)
        result = payload_try_send(fd, &(struct payload){.seed = UPLOAD}, exchange->size);
    if (result < 0)
        return result;
    shutdown(fd, SHUT_WR);
    return take_stream(fd, DOWNLOAD, exchange->size);
}

static void expect_whole_or_reset(int result) {
    cr_assert(result == 0 || result == -ECONNRESET, "the client got: %s", strerror(-result));
    cr_assert(result == 0 || fault_may_cost_a_connection(), "the client was reset for no cause");
}

/* All connections share one worker. */
static struct culvertd *start_with_bystander(const char *listener, const char *pools, int *fd) {
    struct culvertd *daemon =
        faulty_start("threads: {workers: 1}\nlog: {access: stderr}\n"
                     "listeners: {side: {listen: 0, mode: echo}, front: {listen: 0, %s}}\n"
                     "pools: {%s}",
                     listener, pools);
    *fd = client_connect(culvertd_address(daemon, "side"));
    expect_echo(*fd, "before");
    return daemon;
}

static void end_round(const struct culvertd *daemon, int bystander) {
    expect_stat(daemon, "listeners.front.active", 0);
    fault_disarm();
    expect_echo(bystander, "after");
    close(bystander);
}

static void fail_each_call_of(const struct exchange *exchange) {
    faults_prepare(SCOPE_TRAFFIC, DEPTH);
    const struct background_server *server = background_server_start(LOOPBACK, serve, exchange);
    const char *pool = format("db: {%s servers: ['%s']}", exchange->pool_keys, server->address);
    do {
        int bystander;
        const struct culvertd *daemon = start_with_bystander(exchange->keys, pool, &bystander);
        const char *front = culvertd_address(daemon, "front");
        fault_arm(daemon);
        const int result = play_client(front, exchange);
        end_round(daemon, bystander);
        if (exchange->server_resets)
            cr_assert_eq(result, -ECONNRESET, "the client got: %s", strerror(-result));
        else
            expect_whole_or_reset(result);
        eventually(clients_served == server->accepted);
        cr_assert(!upload_was_damaged, "the server got a damaged stream, or a false end");
    } while (fault_fired());
}

SystemTest(traffic_faults, in_a_bulk_exchange) {
    fail_each_call_of(&(struct exchange){.keys = "to: db", .pool_keys = "", .size = MIB});
    expect_faults(STRINGS("EMFILE from accept4", "ENOMEM from malloc", "ENOSPC from epoll_ctl",
                          "from connect", "from recv", "SHORT_THEN_ENOMEM from send", "from pipe2",
                          "SHORT from splice", "from shutdown"));
}

SystemTest(traffic_faults, at_the_front_door) {
    fail_each_call_of(&(struct exchange){
        .keys = "routes: {db.test: db}, accept_proxy: [127.0.0.1], limits: {per_source: 5}",
        .pool_keys = "send_proxy: v1, source: 127.0.0.1,",
        .has_opening = true,
        .size = 100});
    expect_faults(STRINGS("from strdup", "from calloc", "from bind"));
}

SystemTest(traffic_faults, while_a_reset_is_passed_on) {
    fail_each_call_of(
        &(struct exchange){.keys = "to: db", .pool_keys = "", .server_resets = true, .size = 100});
    expect_faults(STRINGS("from send"));
}

/* The daemon is frozen while the clients send, so it finds them all ready at once. */
static unsigned count_lost_in_one_batch(const struct culvertd *daemon, int bystander) {
    int clients[BATCHED_CLIENTS];
    for (size_t i = 0; i < BATCHED_CLIENTS; i++) {
        clients[i] = client_connect(culvertd_address(daemon, "front"));
        expect_echo(clients[i], "open");
    }
    process_freeze(daemon->process);
    for (size_t i = 0; i < BATCHED_CLIENTS; i++) {
        payload_send(clients[i], &(struct payload){.seed = i}, KIB);
        half_close(clients[i]);
        wait_until_delivered(clients[i]);
    }
    fault_arm(daemon);
    culvertd_signal(daemon, SIGCONT);
    int results[BATCHED_CLIENTS];
    for (size_t i = 0; i < BATCHED_CLIENTS; i++)
        results[i] = take_stream(clients[i], i, KIB);
    end_round(daemon, bystander);

    unsigned lost = 0;
    for (size_t i = 0; i < BATCHED_CLIENTS; i++) {
        expect_whole_or_reset(results[i]);
        lost += results[i] != 0;
    }
    return lost;
}

static void fail_each_call_of_a_batch(void) {
    faults_prepare(SCOPE_TRAFFIC, DEPTH);
    bool has_ring = false;
    do {
        int bystander;
        const struct culvertd *daemon = start_with_bystander("mode: echo", "", &bystander);
        cr_assert_leq(count_lost_in_one_batch(daemon, bystander), 1);
        has_ring = stat_number(daemon, "io.io_uring");
    } while (fault_fired());
    expect_faults(STRINGS(has_ring ? "from io_uring_submit" : "SHORT_THEN_ENOMEM from send"));
}

DataPathTest(traffic_faults, in_a_batch) {
    fail_each_call_of_a_batch();
}
