#include "support/traffic.h"

#include <errno.h>
#include <poll.h>
#include <stdatomic.h>

#include "support/payload.h"
#include "support/scratch.h"
#include "support/sockets.h"
#include "support/wait.h"

#define PAUSE_SECONDS 0.005
#define LARGEST_MESSAGE_BITS 19

struct client {
    struct traffic *traffic;
    pthread_t thread;
    bool lasting;
    uint64_t random;
    struct payload sent, received;
    uint64_t connections;
    atomic_uint exchanges;
    _Atomic(const char *) failure;
};

struct traffic {
    const char *address;
    atomic_bool stopping;
    struct traffic *next;
    unsigned client_count;
    struct client clients[];
};

static struct traffic *all_traffic;

static bool client_fail(struct client *client, const char *what, int error) {
    client->failure =
        format("a %s client, after %ju bytes: %s (%s)", client->lasting ? "lasting" : "churning",
               (uintmax_t)client->received.offset, what, strerror(error));
    return false;
}

static bool client_send_some(struct client *client, int fd, size_t size) {
    char chunk[128 * KIB];
    size = MIN(size, sizeof chunk);
    payload_peek(&client->sent, chunk, size);
    const ssize_t sent = send(fd, chunk, size, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent < 0)
        return errno == EAGAIN || client_fail(client, "send failed", errno);
    client->sent.offset += sent;
    return true;
}

static bool client_receive_some(struct client *client, int fd) {
    char chunk[128 * KIB];
    const ssize_t got = try_receive(fd, chunk, sizeof chunk);
    if (got <= 0)
        return client_fail(client, "the stream ended early", -got);
    return payload_matches(&client->received, chunk, got) ||
           client_fail(client, "wrong bytes", EBADMSG);
}

/* Sends one message while reading it back, so that no size can deadlock. */
static bool client_exchange(struct client *client, int fd) {
    const unsigned bits = random_next(&client->random) % (LARGEST_MESSAGE_BITS + 1);
    const uint64_t end = client->sent.offset + 1 + random_next(&client->random) % (1u << bits);
    while (client->received.offset < end) {
        const size_t unsent = end - client->sent.offset;
        struct pollfd wanted = {.fd = fd, .events = POLLIN | (unsent ? POLLOUT : 0)};
        if (poll(&wanted, 1, PATIENCE_SECONDS * 1000) == 0)
            return client_fail(client, "the stream stalled", ETIMEDOUT);
        if ((wanted.revents & POLLOUT) && !client_send_some(client, fd, unsent))
            return false;
        if ((wanted.revents & ~POLLOUT) && !client_receive_some(client, fd))
            return false;
    }
    client->exchanges++;
    return true;
}

static bool client_run_connection(struct client *client) {
    cleanup_close int fd = try_connect(NULL, client->traffic->address);
    if (fd < 0)
        return client_fail(client, "connect failed", -fd);
    do {
        if (!client_exchange(client, fd))
            return false;
        pause_seconds(PAUSE_SECONDS);
    } while (client->lasting && !client->traffic->stopping);

    shutdown(fd, SHUT_WR);
    const ssize_t got = try_receive(fd, &(char){0}, 1);
    if (got != 0)
        return client_fail(client, "no EOF at the end", got < 0 ? -got : EBADMSG);
    client->connections++;
    return true;
}

static void *client_run(void *argument) {
    struct client *client = argument;
    while (client_run_connection(client) && !client->traffic->stopping)
        continue;
    return NULL;
}

static void client_expect_no_failure(const struct client *client) {
    if (client->failure)
        cr_assert_fail("traffic to %s: %s", client->traffic->address, client->failure);
}

struct traffic *traffic_start(const char *address, unsigned lasting, unsigned churning) {
    const unsigned count = lasting + churning;
    struct traffic *traffic = allocate(sizeof *traffic + count * sizeof(struct client));
    traffic->address = address;
    traffic->client_count = count;
    traffic->next = all_traffic;
    all_traffic = traffic;
    for (unsigned i = 0; i < count; i++) {
        struct client *client = &traffic->clients[i];
        client->traffic = traffic;
        client->lasting = i < lasting;
        client->random = client->sent.seed = client->received.seed = i;
        cr_assert(pthread_create(&client->thread, NULL, client_run, client) == 0);
    }
    traffic_expect_progress(traffic);
    return traffic;
}

void traffic_expect_progress(struct traffic *traffic) {
    cleanup_free unsigned *before = allocate(traffic->client_count * sizeof *before);
    for (unsigned i = 0; i < traffic->client_count; i++)
        before[i] = traffic->clients[i].exchanges;
    for (unsigned i = 0; i < traffic->client_count; i++) {
        const struct client *client = &traffic->clients[i];
        eventually(client->exchanges > before[i] || client->failure);
        client_expect_no_failure(client);
    }
}

struct traffic_totals traffic_finish(struct traffic *traffic) {
    struct traffic_totals totals = {0};
    const bool was_running = !atomic_exchange(&traffic->stopping, true);
    for (unsigned i = 0; i < traffic->client_count; i++) {
        const struct client *client = &traffic->clients[i];
        if (was_running)
            pthread_join(client->thread, NULL);
        client_expect_no_failure(client);
        totals.bytes += client->received.offset;
        totals.connections += client->connections;
    }
    return totals;
}

void traffic_finish_all(void) {
    for (struct traffic *traffic = all_traffic; traffic; traffic = traffic->next)
        traffic_finish(traffic);
}
