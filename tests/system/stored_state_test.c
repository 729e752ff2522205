/* A state that an earlier release wrote is adopted. states/record made it and shows what each
 * connection had been through; here the test plays the old image, and passes fresh sockets under
 * the stored numbers. If this fails, running daemons cannot be upgraded: mend the reader. */
#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>

#include "support/harness.h"
#include "support/openings.h"
#include "support/visits.h"

#define STORED SOURCE_DIR "/tests/system/states/version-%d"
#define HEADER "PROXY TCP4 192.0.2.1 192.0.2.2 1 2\r\n"
#define HEADER_SENT 10
#define HELLO_SENT 3

struct handover {
    int version;
    json_t *notes;
    struct culvertd_options options;
    int last_number;
    struct server tcp, local; /* only to make pairs of sockets */
};

/* The test's ends of what it hands over. */
struct scene {
    struct link open, half_closed, holder, connecting, piped, resetting;
    int header, routing, waiting, buffered, asking;
    size_t piped_bytes;
    struct server server;
    const char *tls_address;
};

static long noted(const struct handover *handover, const char *name) {
    const json_t *number = json_object_get(handover->notes, name);
    cr_assert(number, "nothing is noted as %s", name);
    return json_integer_value(number);
}

static void pass_at(struct handover *handover, int number, int fd) {
    cr_assert_eq(fcntl(fd, F_SETFL, O_NONBLOCK), 0);
    handover->options.process.passed_fds[number - FIRST_PASSED_FD] = fd;
    handover->last_number = MAX(handover->last_number, number);
}

static const char *pass_listener(struct handover *handover, const char *name, const char *address) {
    const struct server server = server_listen(address);
    pass_at(handover, noted(handover, format("listen.%s", name)), server.fd);
    return server.address;
}

/* Returns the far end. */
static int pass_socket(struct handover *handover, const char *name, const struct server *kind) {
    const struct link pair = link_open(kind->address, kind);
    setsockopt(pair.server, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1},
               sizeof(struct linger));
    pass_at(handover, noted(handover, name), pair.server);
    return pair.client;
}

static struct link pass_link(struct handover *handover, const char *name,
                             const struct server *server_kind) {
    return (struct link){pass_socket(handover, format("%s.client", name), &handover->tcp),
                         pass_socket(handover, format("%s.server", name), server_kind)};
}

static size_t pass_pipe(struct handover *handover) {
    const size_t size = noted(handover, "pipe.bytes");
    int ends[2];
    cr_assert_eq(pipe2(ends, O_CLOEXEC), 0);
    eventually(fcntl(ends[1], F_SETPIPE_SZ, size) >= 0); /* another test may hold the budget */
    cleanup_free char *bytes = allocate(size);
    payload_peek(&(struct payload){.seed = 1}, bytes, size);
    cr_assert_eq(write(ends[1], bytes, size), (ssize_t)size);
    pass_at(handover, noted(handover, "pipe.read"), ends[0]);
    pass_at(handover, noted(handover, "pipe.write"), ends[1]);
    return size;
}

static struct scene pass_scene(struct handover *handover) {
    const struct server *tcp = &handover->tcp, *local = &handover->local;
    pass_listener(handover, "control", unix_address("control.sock"));
    pass_listener(handover, "echo", unix_address("echo.sock"));
    pass_listener(handover, "plain", LOOPBACK);
    pass_listener(handover, "slow", LOOPBACK);
    const struct scene scene = {
        .open = pass_link(handover, "open", tcp),
        .half_closed = pass_link(handover, "half_closed", tcp),
        .holder = pass_link(handover, "holder", local),
        .connecting = pass_link(handover, "connecting", tcp),
        .piped = pass_link(handover, "piped", tcp),
        .resetting = pass_link(handover, "resetting", tcp),
        .header = pass_socket(handover, "header.client", tcp),
        .routing = pass_socket(handover, "routing.client", tcp),
        .waiting = pass_socket(handover, "waiting.client", tcp),
        .buffered = pass_socket(handover, "buffered.client", local),
        .asking = pass_socket(handover, "asking", local),
        .piped_bytes = pass_pipe(handover),
        .server = server_listen(unix_address("server.sock")),
        .tls_address = pass_listener(handover, "tls", LOOPBACK),
    };
    half_close(scene.half_closed.client);
    return scene;
}

/* The stored file changes the thread counts, so the other loops' descriptors are only closed. */
static void pass_loops(struct handover *handover) {
    sigset_t none;
    sigemptyset(&none);
    const int epoll = epoll_create1(EPOLL_CLOEXEC), wake = eventfd(0, EFD_CLOEXEC);
    struct epoll_event in_slot_0 = {.events = EPOLLIN | EPOLLET};
    cr_assert_eq(epoll_ctl(epoll, EPOLL_CTL_ADD, wake, &in_slot_0), 0);
    pass_at(handover, noted(handover, "epoll"), epoll);
    pass_at(handover, noted(handover, "wake"), wake);
    pass_at(handover, noted(handover, "signals"), signalfd(-1, &none, SFD_CLOEXEC));
    for (int i = 0; json_object_get(handover->notes, format("loop.%d", i)); i++)
        pass_at(handover, noted(handover, format("loop.%d", i)), eventfd(0, EFD_CLOEXEC));
}

static struct culvertd *hand_over(struct handover *handover) {
    const int state_number = handover->last_number + 1;
    pass_at(handover, state_number,
            open(format(STORED ".state", handover->version), O_RDONLY | O_CLOEXEC));
    struct culvertd_options *options = &handover->options;
    options->wrapper = format("env -C %s CULVERT_STATE_FD=%d", scratch_folder(), state_number);
    options->control = scratch_path("control.sock");
    options->no_wait = true;
    struct culvertd *daemon = culvertd_start_with(options, "# The state has the configuration.");
    for (size_t i = 0; i < ARRAY_SIZE(options->process.passed_fds); i++)
        if (options->process.passed_fds[i])
            close(options->process.passed_fds[i]);
    return daemon;
}

static void expect_history(const struct culvertd *daemon, const struct scene *scene) {
    json_t *stats = control_ok(daemon, "stats");
    cr_assert_eq(json_number_at(stats, "totals.accepted"), 10);
    cr_assert_eq(json_number_at(stats, "listeners.tls.active"), 4);
    cr_assert_eq(json_number_at(stats, "reloads"), 1);
    cr_assert_eq(json_number_at(stats, "upgrades"), 1);
    cr_assert_str_eq(json_text_at(json_find(json_at(stats, "servers"), "pool", "plain"), "state"),
                     "draining");
    cr_assert_str_eq(json_text_at(control_ok(daemon, "blocks"), "blocks.0.source"),
                     "198.51.100.0/24");
    cr_assert_eq(json_number_at(control_ok(daemon, "connections id=1"), "connections.0.bytes_in"),
                 strlen("hello"));
    cr_assert_str_eq(culvertd_address(daemon, "tls"), scene->tls_address);
}

static void expect_relays_to_carry_on(const struct scene *scene) {
    expect_relayed(scene->open);
    expect_relayed(scene->connecting);
    expect_text(scene->buffered, "unsent");
    expect_echo(scene->buffered, "more");
    payload_expect(scene->piped.server, &(struct payload){.seed = 1}, scene->piped_bytes);
    expect_relayed(scene->piped);
    send_text(scene->half_closed.server, "reply");
    half_close(scene->half_closed.server);
    cr_assert_str_eq(receive_to_eof(scene->half_closed.client), "reply");
    expect_reset(scene->resetting.server);
}

static void expect_handshakes_to_carry_on(const struct scene *scene) {
    const struct bytes hello = client_hello("api.test"), whole = bytes_join(BYTES(HEADER), hello);
    send_bytes(scene->header, whole.data + HEADER_SENT, whole.size - HEADER_SENT);
    expect_opening(server_accept(&scene->server), whole);
    send_bytes(scene->routing, hello.data + HELLO_SENT, hello.size - HELLO_SENT);
    expect_opening(server_accept(&scene->server), whole);

    expect_relayed(scene->holder);
    cr_assert(!server_has_client(&scene->server));
    abort_connection(scene->holder.client);
    expect_text(server_accept(&scene->server), "next");

    client_open_with(scene->tls_address, whole);
    expect_opening(server_accept(&scene->server), whole);
}

static void expect_adopted(int version) {
    struct handover handover = {.version = version,
                                .notes = json_load_file(format(STORED ".json", version), 0, NULL),
                                .tcp = server_listen(LOOPBACK),
                                .local = server_listen(unix_address("pairs.sock"))};
    const struct scene scene = pass_scene(&handover);
    if (version > 1)
        pass_loops(&handover);
    struct culvertd *daemon = hand_over(&handover);

    json_t *reply = control_receive(scene.asking);
    cr_assert_str_eq(json_text_at(reply, "old_version"), "0.1.0");
    cr_assert_eq(json_number_at(reply, "connections"), 10);
    rest_take_baseline(daemon);
    expect_history(daemon, &scene);
    expect_relays_to_carry_on(&scene);
    expect_handshakes_to_carry_on(&scene);
}

SystemTest(stored_state, version_1_is_adopted) {
    expect_adopted(1);
}

SystemTest(stored_state, version_2_is_adopted) {
    expect_adopted(2);
}
