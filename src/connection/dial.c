/*
 * Gets the connection a server. Nothing is written to one until it has answered, so moving on to
 * the next loses no byte. A client that leaves meanwhile is still served: what it sent is due.
 */
#include "connection/dial.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <stdio.h>

#include "connection/pipeline.h"
#include "connection/worker.h"
#include "net/socket.h"

#define RETRY_PAUSE (50 * MILLISECOND)

static nanos now_of(const struct connection *connection) {
    return worker_now(connection->worker);
}

static void wait_in(struct connection *connection, enum connection_state state) {
    const nanos timeout = connection->listener->config->timeouts.connect;
    connection->state = state;
    connection->setup->deadline = clock_deadline(now_of(connection), timeout);
    connection->setup->retry_at = 0;
    connection_schedule(connection);
}

/* On a socket that connects, TCP_DEFER_ACCEPT lets the handshake's last ACK ride on the data. */
static int tune(int fd, nanos keepalive) {
    const int result = socket_tune(fd, keepalive);
    return result < 0 ? result : socket_set_option(fd, IPPROTO_TCP, TCP_DEFER_ACCEPT, 1);
}

static int open_socket(struct connection *connection) {
    const struct address *address = &connection->server->address;
    const nanos now = now_of(connection);
    const int fd = socket_open(address);
    if (fd < 0)
        return fd;
    struct channel *server = &connection->channels[SERVER];
    *server = (struct channel){.fd = fd,
                               .unsent = server->unsent,
                               .is_unix = address_is_unix(address),
                               .read_at = now,
                               .written_at = now};
    int result = server->is_unix ? 0 : tune(fd, connection->listener->config->keepalive);
    if (result == 0)
        result = socket_connect(fd, address, &connection->setup->ticket.source);
    return result < 0 ? result : connection_watch(connection, SERVER);
}

/* Descriptors come free, and a Unix server's backlog empties, with no event to say so. */
static bool is_worth_waiting_out(int error) {
    return error == EMFILE || error == ENFILE || error == EAGAIN;
}

static void start_connect(struct connection *connection) {
    struct setup *setup = connection->setup;
    const int error = -open_socket(connection);
    if (is_worth_waiting_out(error) && now_of(connection) < setup->deadline) {
        channel_close(&connection->channels[SERVER], connection->worker->loop, false);
        setup->retry_at = now_of(connection) + RETRY_PAUSE;
        connection_schedule(connection);
    } else if (error != 0) {
        dial_fail(connection, error);
    }
}

static void take_answer(struct connection *connection) {
    struct ticket *ticket = &connection->setup->ticket;
    connection->server = take_pointer(ticket->server);
    if (!connection->server) {
        const bool has_tried = ticket->tried_count > 0;
        connection_close(connection, has_tried ? CLOSED_CONNECT_FAILED : CLOSED_NO_SERVER);
        return;
    }
    connection->retries = (uint8_t)ticket->tried_count;
    tally_add(connection->tally, COUNT_RETRIES, ticket->tried_count > 0);
    wait_in(connection, STATE_CONNECTING);
    start_connect(connection);
}

static void on_answered(struct task *task) {
    take_answer(container_of(task, struct setup, ticket.answered)->connection);
}

static void ask_for_server(struct connection *connection) {
    if (balance_acquire(&connection->setup->ticket, now_of(connection)) == ANSWER_WAIT)
        wait_in(connection, STATE_WAITING);
    else
        take_answer(connection);
}

static void log_failure(const struct server *server, int error) {
    if (socket_error_is_local(error))
        log_warning_limited("cannot dial %s/%s: %s", server->pool->name, server->label,
                            socket_error_text(error));
    else
        log_warning_every(SECOND, "cannot connect to %s/%s: %s", server->pool->name, server->label,
                          socket_error_text(error));
}

void dial_fail(struct connection *connection, int error) {
    struct setup *setup = connection->setup;
    struct server *server = take_pointer(connection->server);
    channel_close(&connection->channels[SERVER], connection->worker->loop, false);
    log_failure(server, error);
    address_format(&server->address, setup->failed_server);
    /* Without a `source`, this one is about the destination: IPv6 on a host that has none. */
    const bool is_servers_fault =
        !socket_error_is_local(error) || (error == EADDRNOTAVAIL && !setup->ticket.source.has_ip);
    balance_fail(&setup->ticket, server, is_servers_fault, now_of(connection));
    connection->drain_at = NEVER;

    if (error == EMFILE || error == ENFILE)
        connection_close(connection, CLOSED_NO_RESOURCES);
    else if (setup->ticket.tried_count > setup->ticket.retries)
        connection_close(connection, CLOSED_CONNECT_FAILED);
    else
        ask_for_server(connection);
}

static int queue_proxy_header(struct connection *connection) {
    const struct setup *setup = connection->setup;
    struct proxy_header header = {connection->client, setup->destination};
    if (header.source.has_ip && !header.destination.has_ip) {
        struct address dialled;
        const int result = socket_local_address(connection->channels[CLIENT].fd, &dialled);
        if (result < 0)
            return result;
        header.destination = address_peer(&dialled);
    }
    uint8_t bytes[PROXY_ENCODE_MAX];
    const size_t length = setup->ticket.send_proxy == SEND_PROXY_V1
                              ? proxy_encode_v1(&header, bytes)
                              : proxy_encode_v2(&header, bytes);
    return stock_prepend(&connection->worker->stock, &connection->channels[SERVER].unsent, bytes,
                         length);
}

/* With nothing about to go out, the held ACK must: the server may be the one to speak first. */
static void complete_handshake(const struct connection *connection) {
    const struct channel *client = &connection->channels[CLIENT];
    const struct channel *server = &connection->channels[SERVER];
    /* After reading a header, `readable` may only mean that no read has found the socket empty. */
    const bool has_bytes =
        server->unsent || (client->readable && client->error == 0 &&
                           (!connection->behind_proxy || channel_has_unread(client)));
    if (!has_bytes && !server->is_unix)
        socket_set_option(server->fd, IPPROTO_TCP, TCP_QUICKACK, 1);
}

static void on_connected(struct connection *connection) {
    connection->connect_time = now_of(connection) - connection->setup->dial_started;
    tally_observe(connection->tally, CONNECT_TIMES, connection->connect_time);
    if (connection->setup->ticket.send_proxy != SEND_PROXY_OFF &&
        queue_proxy_header(connection) < 0) {
        connection_close(connection, CLOSED_NO_RESOURCES);
        return;
    }
    complete_handshake(connection);
    pipeline_next(connection);
}

static bool has_left_nothing(const struct connection *connection) {
    const struct channel *client = &connection->channels[CLIENT];
    return client->error != 0 && !connection->channels[SERVER].unsent &&
           !channel_has_unread(client);
}

static void on_ready(struct connection *connection, enum side side) {
    const struct channel *server = &connection->channels[SERVER];
    if (side == CLIENT) {
        if (connection->state == STATE_WAITING && has_left_nothing(connection))
            connection_close(connection, CLOSED_CLIENT_RESET);
        return;
    }
    /* After a reset there was a connection, and the server may have sent something on it. */
    if (server->error != 0 && server->error != ECONNRESET && server->error != EPIPE)
        dial_fail(connection, server->error);
    else if (server->writable)
        on_connected(connection);
}

static nanos next_deadline(const struct connection *connection) {
    const struct setup *setup = connection->setup;
    return setup->retry_at != 0 ? MIN(setup->retry_at, setup->deadline) : setup->deadline;
}

static void on_timeout(struct connection *connection) {
    struct setup *setup = connection->setup;
    if (now_of(connection) < next_deadline(connection))
        return;
    const bool was_held_up = setup->retry_at != 0;
    setup->retry_at = 0;
    if (connection->state == STATE_CONNECTING && was_held_up) {
        start_connect(connection);
    } else if (connection->state == STATE_CONNECTING) {
        dial_fail(connection, ETIMEDOUT);
    } else if (!was_held_up || balance_acquire(&setup->ticket, now_of(connection)) != ANSWER_WAIT) {
        balance_withdraw(&setup->ticket);
        take_answer(connection);
    }
}

static void prepare_ticket(struct connection *connection) {
    struct ticket *ticket = &connection->setup->ticket;
    if (!ticket->pool)
        ticket->pool = connection->listener->to;
    ticket->client = connection_client_ip(connection);
    ticket->loop = connection->worker->loop;
    ticket->answered.run = on_answered;
}

static void on_active(struct connection *connection) {
    prepare_ticket(connection);
    connection->setup->dial_started = now_of(connection);
    ask_for_server(connection);
}

static int on_adopted(struct connection *connection) {
    struct setup *setup = connection->setup;
    if (connection->server)
        balance_adopt(connection->server, setup ? &setup->ticket : NULL);
    if (!setup)
        return 0;
    prepare_ticket(connection);
    /* It queues again only once all connections are counted, and in the order that it came. */
    if (connection->state == STATE_WAITING)
        setup->retry_at = setup->dial_started;
    return 0;
}

static void on_closed(struct connection *connection) {
    struct ticket *ticket = connection->setup ? &connection->setup->ticket : NULL;
    if (ticket && !connection->server) {
        balance_withdraw(ticket);
        connection->server = ticket->server;
    }
    if (connection->server)
        balance_release(take_pointer(connection->server), now_of(connection));
}

static bool is_needed(const struct listener_config *config) {
    return config->mode == MODE_PROXY;
}

const struct handler dial_handler = {
    .states = 1U << STATE_WAITING | 1U << STATE_CONNECTING,
    .is_needed = is_needed,
    .active = on_active,
    .ready = on_ready,
    .deadline = next_deadline,
    .timeout = on_timeout,
    .adopted = on_adopted,
    .closed = on_closed,
};
