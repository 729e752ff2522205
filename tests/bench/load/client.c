/* The benchmark's client. It obeys lines on standard input, and answers with lines of JSON:
 *
 *   open N   adds N connections and makes one exchange on each
 *   run      makes exchanges until the next line, then finishes those in flight
 *
 * So nothing is in flight between commands (slow readers aside), and whatever a proxy spent between
 * two answers went on the work that the second one counts. Any fault ends it with status 1. */
#include "plan.h"
#include "preamble.h"
#include "stream.h"
#include "tally.h"
#include "tls.h"

#include "base/util.h"

#include <err.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/queue.h>
#include <sys/socket.h>

/* Fewer than any contender's listen backlog. */
#define OPENING_AT_ONCE 64
#define STALL_LIMIT (20 * SECOND)
/* Source addresses are 127.2.0.0 and every twentieth after it. */
#define FIRST_SOURCE 0x7f020000u
#define SOURCE_STRIDE 20

typedef struct Caller {
    Stream stream;
    uint64_t begun, ended; /* exchanges */
    uint64_t ended_bytes;  /* the replies of those ended, summed */
    nanos began;           /* the latest exchange */
    SSL_SESSION *session;  /* of its last connection, to resume */
    unsigned serial;
    bool owes_preamble;
    STAILQ_ENTRY(Caller) link;
} Caller;

typedef struct {
    Plan plan;
    int epoll_fd;
    bool running;
    STAILQ_HEAD(, Caller) waiting; /* callers with nothing in flight; slow readers, in turn */
    uint64_t in_flight;
    unsigned dialled;
    uint64_t ticks; /* of the paced schedule, served in this run */
    bool behind;    /* a tick fell due while every caller was busy */
    Tally tally;
} Client;

static void bind_source(int fd, unsigned index) {
    const int on = 1;
    const struct sockaddr_in source = {
        .sin_family = AF_INET, .sin_addr.s_addr = htonl(FIRST_SOURCE + index * SOURCE_STRIDE)};
    if (setsockopt(fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, &on, sizeof on) < 0 ||
        bind(fd, (const struct sockaddr *)&source, sizeof source) < 0)
        err(1, "bind");
}

static void caller_dial(Client *client, Caller *caller) {
    const Plan *plan = &client->plan;
    const unsigned serial = client->dialled++;
    *caller = (Caller){.stream = {.fd = stream_socket(), .key = serial % 256},
                       .session = caller->session,
                       .serial = serial,
                       .owes_preamble = plan->names > 0};
    if (plan->sources > 0)
        bind_source(caller->stream.fd, serial % plan->sources);
    const struct sockaddr *address = (const struct sockaddr *)&plan->address;
    if (connect(caller->stream.fd, address, sizeof plan->address) < 0 && errno != EINPROGRESS)
        err(1, "connect");
    if (plan->tls)
        caller->stream.tls = tls_open(caller->stream.fd, caller->session);
    stream_watch(&caller->stream, client->epoll_fd, caller);
}

static void caller_close(const Client *client, Caller *caller) {
    if (caller->stream.tls)
        tls_close(caller->stream.tls, client->plan.resume ? &caller->session : NULL);
    fd_close(&caller->stream.fd);
}

static void caller_send(const Client *client, Caller *caller) {
    int result = 0;
    if (caller->owes_preamble) {
        /* A prime stride visits all the names, and not in their order. */
        const uint64_t name = (uint64_t)caller->serial * 7919 % client->plan.names;
        result = preamble_send(caller->stream.fd, (unsigned)name);
        caller->owes_preamble = result < 0;
    }
    if (result == 0)
        result = stream_flush(&caller->stream);
    if (result < 0 && result != -EAGAIN)
        errx(1, "cannot send: %s", strerror(-result));
}

static void caller_begin(Client *client, Caller *caller, nanos began) {
    if (caller->stream.fd < 0)
        caller_dial(client, caller);
    caller->began = began;
    caller->stream.queued += plan_exchange(&client->plan, caller->begun++)->request;
    client->in_flight++;
    caller_send(client, caller);
}

static bool client_is_closed_loop(const Client *client) {
    return client->running && client->plan.rate == 0;
}

static void caller_end(Client *client, Caller *caller, const Exchange *exchange) {
    const nanos now = clock_now();
    caller->ended++;
    caller->ended_bytes += exchange->reply;
    client->in_flight--;
    client->tally.exchanges++;
    client->tally.bytes += exchange->request;
    if (client->plan.depth == 1)
        tally_add_latency(&client->tally, now - caller->began);
    if (caller->ended == caller->begun && caller->stream.received > caller->ended_bytes)
        errx(1, "damaged stream: more bytes came than were asked for");

    if (client->plan.churn)
        caller_close(client, caller);
    if (client_is_closed_loop(client))
        caller_begin(client, caller, now);
    else if (caller->ended == caller->begun)
        STAILQ_INSERT_TAIL(&client->waiting, caller, link);
}

/* Returns the count read. */
static size_t caller_read(Client *client, Caller *caller, size_t limit) {
    const ssize_t count = stream_receive(&caller->stream, limit);
    if (count == -EAGAIN)
        return 0;
    if (count <= 0)
        errx(1, "connection cut: %s", count == 0 ? "closed early" : strerror((int)-count));
    client->tally.bytes += (size_t)count;
    return (size_t)count;
}

static void caller_receive(Client *client, Caller *caller) {
    while (caller_read(client, caller, STREAM_CHUNK) == STREAM_CHUNK)
        continue;
    while (caller->ended < caller->begun) {
        const Exchange *exchange = plan_exchange(&client->plan, caller->ended);
        if (caller->stream.received < caller->ended_bytes + exchange->reply)
            return;
        caller_end(client, caller, exchange);
    }
}

static void caller_on_event(Client *client, Caller *caller, uint32_t events) {
    /* What befalls a connection at rest shows at its next exchange. */
    if (caller->ended == caller->begun || (client->running && client->plan.sip > 0))
        return;
    caller_send(client, caller);
    if (events & EPOLLIN)
        caller_receive(client, caller);
}

static Caller *client_take_waiting(Client *client) {
    Caller *caller = STAILQ_FIRST(&client->waiting);
    if (caller)
        STAILQ_REMOVE_HEAD(&client->waiting, link);
    return caller;
}

/* A slow reader asks once, for a reply that outlasts the benchmark. */
static void caller_sip(Client *client, Caller *caller) {
    if (caller->ended == caller->begun)
        caller_begin(client, caller, 0);
    caller_read(client, caller, client->plan.sip);
    STAILQ_INSERT_TAIL(&client->waiting, caller, link);
}

/* Serves the ticks that are due, and returns how long to wait for the next. An exchange that had to
 * wait for a free connection is timed from when it was due, so a stall counts against them all. */
static nanos client_tick(Client *client) {
    for (unsigned served = 0; served < OPENING_AT_ONCE; served++, client->ticks++) {
        const nanos now = clock_now();
        const nanos due = client->tally.began + (nanos)client->ticks * SECOND / client->plan.rate;
        if (due > now) {
            client->behind = false;
            return due - now;
        }
        Caller *caller = client_take_waiting(client);
        if (!caller) {
            client->behind = true;
            return STALL_LIMIT;
        }
        if (client->plan.sip > 0)
            caller_sip(client, caller);
        else
            caller_begin(client, caller, client->behind ? due : now);
    }
    return 0;
}

static void client_turn(Client *client, nanos wait) {
    struct epoll_event events[1024];
    const struct timespec timeout = clock_timespec(wait);
    const int count = epoll_pwait2(client->epoll_fd, events, ARRAY_SIZE(events), &timeout, NULL);
    if (count < 0 && errno != EINTR)
        err(1, "epoll_pwait2");
    if (count == 0 && wait == STALL_LIMIT)
        errx(1, "stalled: nothing came for %.0f seconds", clock_seconds(wait));
    for (int i = 0; i < count; i++) {
        if (events[i].data.ptr)
            caller_on_event(client, events[i].data.ptr, events[i].events);
        else
            client->running = false;
    }
}

static void client_settle(Client *client, uint64_t in_flight) {
    while (client->in_flight > in_flight)
        client_turn(client, STALL_LIMIT);
}

static void client_open(Client *client, unsigned count) {
    Caller *callers = calloc(count, sizeof *callers); /* they live as long as the process */
    if (!callers)
        err(1, "calloc");
    for (unsigned i = 0; i < count; i++) {
        callers[i].stream.fd = -1;
        caller_begin(client, &callers[i], clock_now());
        client_settle(client, OPENING_AT_ONCE - 1);
    }
    client_settle(client, 0);
}

static void client_run(Client *client) {
    struct epoll_event next_line = {.events = EPOLLIN | EPOLLONESHOT};
    if (epoll_ctl(client->epoll_fd, EPOLL_CTL_ADD, STDIN_FILENO, &next_line) < 0)
        err(1, "cannot watch standard input");
    client->running = true;
    client->ticks = 0;

    for (Caller *caller; client_is_closed_loop(client) && (caller = client_take_waiting(client));)
        for (unsigned i = 0; i < client->plan.depth; i++)
            caller_begin(client, caller, clock_now());
    while (client->running)
        client_turn(client, client->plan.rate > 0 ? client_tick(client) : STALL_LIMIT);
    if (client->plan.sip == 0)
        client_settle(client, 0);
    epoll_ctl(client->epoll_fd, EPOLL_CTL_DEL, STDIN_FILENO, NULL);
}

int main(int argc, char **argv) {
    Client client = {.plan = plan_parse(argc, argv), .epoll_fd = epoll_create1(0)};
    STAILQ_INIT(&client.waiting);
    stream_prepare_pattern();
    signal(SIGPIPE, SIG_IGN); /* OpenSSL writes without MSG_NOSIGNAL */
    prctl(PR_SET_TIMERSLACK, 1);
    /* The line that ends a run must stay in the pipe, where epoll sees it. */
    setvbuf(stdin, NULL, _IONBF, 0);

    for (char line[64]; fgets(line, sizeof line, stdin);) {
        unsigned count;
        if (strcmp(line, "stop\n") == 0)
            continue;
        tally_begin(&client.tally);
        if (sscanf(line, "open %u", &count) == 1)
            client_open(&client, count);
        else if (strcmp(line, "run\n") == 0)
            client_run(&client);
        else
            errx(2, "the commands are open N, run and stop");
        tally_print(&client.tally);
    }
    return 0;
}
