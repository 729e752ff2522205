/*
 * Each allocation and system call of a reload and of an upgrade fails in turn. The operation must
 * happen in full or not at all, no connection may notice, and nothing may leak.
 */
#include "faults/rounds.h"
#include "support/harness.h"

#define RELOAD_DEPTH 3
#define UPGRADE_DEPTH 2

/* A daemon with connections in several states, and two versions of its file. */
struct stage {
    struct culvertd *daemon;
    const char *files[2];
    const char *front;
    int open;
    int handshaking;
    struct link stalled;
    struct payload sent;
    long empty_descriptors;
};

static const char *file_for(char version, const char *pool, const char *listeners,
                            const struct server *held) {
    return format("threads: {workers: 2}\nlog: {access: %s}\nmetrics: 0\n"
                  "defaults: {timeouts: {handshake: 1h}, deny: [10.9.0.0/16]}\n"
                  "pools: {db: {%s}}\n"
                  "listeners:\n"
                  "  front: {listen: 0, to: db, limits: {per_source: 100}}\n"
                  "  held: {listen: 0, to: '%s'}\n"
                  "  proxied: {listen: 0, mode: echo, accept_proxy: [127.0.0.1]}\n%s",
                  scratch_path(format("%c.log", version)), pool, held->address, listeners);
}

/* Each version's server greets with the version's letter. */
static void write_files(struct stage *stage, const struct server *held) {
    const char *a = echo_server_start(LOOPBACK, "a")->address;
    const int b_port = address_port(echo_server_start(LOOPBACK, "b")->address);
    const char *extra = format("  extra: {listen: ['%s', 0], allow: [127.0.0.0/8, '::1'],\n"
                               "          routes: {a.test: db, '*.b.test': '%s'}}\n",
                               unix_address("extra.sock"), a);
    stage->files[0] = file_for('a', format("servers: ['%s']", a), "", held);
    stage->files[1] = file_for(
        'b',
        format("servers: ['server.test:%d'], balance: source_hash, resolve_interval: 50ms", b_port),
        extra, held);
}

static struct stage set_stage(void) {
    struct stage stage = {.sent.seed = 1};
    const struct server held = server_listen(LOOPBACK);
    write_files(&stage, &held);
    struct culvertd *daemon = stage.daemon = faulty_start("%s", stage.files[0]);
    stage.front = culvertd_address(daemon, "front");
    stage.open = client_connect(stage.front);
    expect_text(stage.open, "a");
    stage.handshaking = client_connect(culvertd_address(daemon, "proxied"));
    send_text(stage.handshaking, "PROXY TCP4 10.0.0.1 ");
    stage.stalled = link_open(culvertd_address(daemon, "held"), &held);
    half_close(stage.stalled.client);
    payload_send_until_blocked(stage.stalled.server, &stage.sent);
    control_ok(daemon, "block 10.1.0.0/16");
    stage.empty_descriptors = daemon->resting_descriptors;
    rest_take_baseline(daemon);
    return stage;
}

static void clear_stage(struct stage *stage) {
    half_close(stage->stalled.server);
    struct payload received = {.seed = stage->sent.seed};
    cr_assert_eq(payload_expect_to_end(stage->stalled.client, &received), 0);
    cr_assert_eq(received.offset, stage->sent.offset);
    send_text(stage->handshaking, "10.0.0.2 1 2\r\n");
    expect_echo(stage->handshaking, "at last");
    close(stage->handshaking);
    close(stage->open);
    expect_stat(stage->daemon, "snapshots", 1);
    cr_assert_eq(json_array_size(json_at(control_ok(stage->daemon, "blocks"), "blocks")), 1);
    stage->daemon->resting_descriptors = stage->empty_descriptors;
}

/* A fault may cost the request or its reply, which is then NULL. */
static json_t *try_request(const struct culvertd *daemon, const char *line) {
    cleanup_close int fd = client_connect(daemon->control_address);
    char reply[16 * KIB];
    size_t length = 0;
    ssize_t result = try_send(fd, line, strlen(line)) ?: 1;
    while (result > 0 && (result = try_receive(fd, reply + length, sizeof reply - length)) > 0)
        length += result;
    cr_assert(result != -EAGAIN, "the daemon neither replied nor hung up");
    return json_loadb(reply, length, 0, NULL);
}

/* NUL if there is none, as while a look-up that failed waits to be repeated. */
static char greeting_at(const char *address) {
    cleanup_close int fd = try_connect(NULL, address);
    char greeting = '\0';
    try_receive(fd, &greeting, 1);
    return greeting;
}

static void expect_version(const struct stage *stage, bool is_second) {
    cr_assert_eq(access(scratch_path("extra.sock"), F_OK) == 0, is_second);
    culvertd_rewrite(stage->daemon, "%s", stage->files[is_second]);
    json_t *changes = json_at(control_ok(stage->daemon, "reload --dry-run"), "changes");
    cr_assert(json_array_size(changes) == 0, "not all is in force: %s", json_dumps(changes, 0));
    char greeting;
    eventually((greeting = greeting_at(stage->front)) != '\0');
    cr_assert_eq(greeting, is_second ? 'b' : 'a');
}

static void expect_undisturbed(const struct stage *stage) {
    expect_echo(stage->open, "still here");
    expect_stat(stage->daemon, "totals.active", 3);
    eventually(stat_number(stage->daemon, "snapshots") <= 2);
    expect_no_more_descriptors(stage->daemon);
}

/* `counter` is the one in `stats` that tells whether the operation happened. */
static void fail_each_call_of(const char *request, const char *counter) {
    struct stage stage = set_stage();
    do {
        const long before = stat_number(stage.daemon, "%s", counter);
        culvertd_rewrite(stage.daemon, "%s", stage.files[1]);
        fault_arm(stage.daemon);
        json_t *reply = try_request(stage.daemon, request);
        fault_disarm();

        const bool happened = stat_number(stage.daemon, "%s", counter) > before;
        cr_assert(happened || (fault_fired() && !json_at(reply, "ok")), "it did not happen: %s",
                  json_dumps(reply, 0));
        expect_version(&stage, happened);
        if (happened)
            culvertd_reload(stage.daemon, "%s", stage.files[0]);
        expect_undisturbed(&stage);
    } while (fault_fired());
    clear_stage(&stage);
}

SystemTest(operation_faults, in_a_reload) {
    faults_prepare(SCOPE_CONTROL, RELOAD_DEPTH);
    fail_each_call_of("reload\n", "reloads");
    expect_faults(STRINGS("from open", "from calloc", "from bind", "from listen", "from chmod"));
}

SystemTest(operation_faults, before_an_upgrades_exec) {
    faults_prepare(SCOPE_CONTROL, UPGRADE_DEPTH);
    fail_each_call_of("upgrade\n", "upgrades");
    expect_faults(STRINGS("from memfd_create", "from write", "from posix_spawn", "from bind",
                          "from fexecve"));
}

SystemTest(operation_faults, in_an_upgrades_rehearsal) {
    faults_prepare(SCOPE_REHEARSAL, UPGRADE_DEPTH);
    fail_each_call_of("upgrade\n", "upgrades");
    expect_faults(STRINGS("from malloc", "from pthread_create"));
}

SystemTest(operation_faults, after_an_upgrades_exec) {
    faults_prepare(SCOPE_NEW_IMAGE, UPGRADE_DEPTH);
    fail_each_call_of("upgrade\n", "upgrades");
    expect_faults(STRINGS("from malloc", "from pthread_create", "from epoll_ctl"));
}
