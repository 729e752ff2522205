/*
 * Gets the connection a server. No byte of the client's is written to one until it has answered and
 * finished any TLS handshake, so moving on to the next loses none. A client that leaves meanwhile
 * is still served: what it sent is due.
 */
#include <netinet/tcp.h>

#include "connection/pipeline.h"
#include "connection/trace.h"
#include "connection/worker.h"
#include "handler/preamble.h"
#include "handler/server_socket.h"
#include "handler/tls_connect.h"
#include "net/socket.h"
#include "pool/balance.h"
#include "pool/failover.h"

#define RETRY_PAUSE (50 * MILLISECOND)

/* With no other server left, the client tries those that it has tried again after this long. */
#define RESTART_PAUSE (500 * MILLISECOND)

/* How long `timeouts.queue: auto` lets a client wait for a failover. */
#define FAILOVER_WAIT (30 * SECOND)

/* With `connection->server` it is connecting, and without one it waits in the pool's queue. */
struct dial {
    struct connection *connection;
    struct server_request request;
    uint8_t failures;
    bool awaits_consent; /* to PostgreSQL's SSLRequest */
    bool is_pausing;     /* until `retry_at`, before it starts over */
    nanos started;
    nanos granted_at;      /* its present server */
    nanos deadline;        /* of the wait for a server, or of the connect */
    nanos retry_at;        /* 0 unless it is held up by something that sends no event */
    struct tls_setup *tls; /* owned; from the connect to the end of the handshake */
};

enum {
    TAG_SERVER = HANDLER_FIRST_TAG,
    TAG_TRIED = HANDLER_FIRST_TAG + 1,
    TAG_TLS_HAS_BEGUN = HANDLER_FIRST_TAG + 8 /* only with `tls` */
};

#define OBJECT struct dial
static const struct state_field dial_fields[] = {
    STATE_ENUM(HANDLER_FIRST_TAG + 2, failures, CONFIG_MAX_RETRIES),
    STATE_TIME(HANDLER_FIRST_TAG + 3, started),
    STATE_DEADLINE(HANDLER_FIRST_TAG + 4, deadline),
    STATE_TIME(HANDLER_FIRST_TAG + 5, retry_at),
    STATE_FLAG(HANDLER_FIRST_TAG + 6, is_pausing),
    STATE_FLAG(HANDLER_FIRST_TAG + 7, awaits_consent),
    STATE_TIME(HANDLER_FIRST_TAG + 9, granted_at),
    {0},
};
#undef OBJECT

/* It holds the connection's place at its server until the end. */
extern const struct handler dial_handler;

static void ask_for_server(struct dial *dial);

static nanos now_of(const struct dial *dial) {
    return worker_now(dial->connection->worker);
}

static const struct timeouts_config *timeouts_of(const struct dial *dial) {
    return &connection_config(dial->connection)->timeouts;
}

static void set_deadline(struct dial *dial, nanos deadline, nanos retry_at) {
    dial->deadline = deadline;
    dial->retry_at = retry_at;
    connection_schedule(dial->connection);
}

static nanos connect_deadline(const struct dial *dial) {
    return clock_deadline(loop_clock(dial->connection->worker->loop), timeouts_of(dial)->connect);
}

static nanos queue_deadline(const struct dial *dial) {
    if (connection_channel(dial->connection, CLIENT)->error != 0)
        return connect_deadline(dial);
    if (timeouts_of(dial)->queue != QUEUE_AUTO)
        return clock_deadline(dial->started, timeouts_of(dial)->queue);
    nanos switchover_ends;
    if (!balance_is_in_gap(dial->request.pool, &switchover_ends))
        return connect_deadline(dial);
    return MAX(dial->started + FAILOVER_WAIT, switchover_ends + SWITCHOVER_TIME);
}

/* A client that queued because the server was full may find itself in a failover. */
static bool extends_wait(struct dial *dial) {
    nanos switchover_ends;
    if (dial->request.waits_for_any || connection_channel(dial->connection, CLIENT)->error != 0 ||
        !balance_is_in_gap(dial->request.pool, &switchover_ends))
        return false;
    dial->deadline = queue_deadline(dial);
    return dial->deadline > now_of(dial);
}

static bool has_queue_time(const struct dial *dial) {
    return dial->request.waits_for_any &&
           connection_channel(dial->connection, CLIENT)->error == 0 &&
           now_of(dial) + RESTART_PAUSE < queue_deadline(dial);
}

static void start_over_soon(struct dial *dial) {
    dial->is_pausing = true;
    trace_note(dial->connection, TRACE_QUEUED, NULL);
    set_deadline(dial, NEVER, now_of(dial) + RESTART_PAUSE);
}

static void close_socket(struct dial *dial) {
    struct connection *connection = dial->connection;
    tls_connect_free(take_pointer(dial->tls));
    dial->awaits_consent = false;
    channel_close(connection_channel(connection, SERVER), connection->worker->loop, false);
}

/* Gives up on the present server, and tries another if it may. */
static void fail_attempt(struct dial *dial, int error) {
    struct connection *connection = dial->connection;
    const bool is_about_tls = (dial->tls || dial->awaits_consent) && !socket_error_is_local(error);
    const char *cause =
        is_about_tls ? tls_connect_note_failure(connection, dial->tls, error) : NULL;
    trace_note(connection, TRACE_CONNECT_FAILED,
               cause ?: source_error_text(&dial->request.source, error));
    struct server *server = take_pointer(connection->server);
    close_socket(dial);
    if (socket_error_is_local(error))
        log_warning_limited("cannot dial %s/%s: %s", server->pool->name, server->label,
                            socket_error_text(error));
    else if (is_about_tls)
        log_warning_every(SECOND, "cannot connect to %s/%s: TLS: %s", server->pool->name,
                          server->label, cause);
    else
        log_warning_every(SECOND, "cannot connect to %s/%s: %s", server->pool->name, server->label,
                          source_error_text(&dial->request.source, error));
    /* A healthy server has closed ports in its range, as passive FTP does between transfers. */
    const bool is_servers_fault =
        !socket_error_is_local(error) && !(error == ECONNREFUSED && server->port_count > 1);
    connection->drain_at = NEVER;
    const bool counts = balance_fail(&dial->request, server, is_servers_fault, now_of(dial));
    if (counts) /* only then does the request keep it alive */
        connection->setup->failed_server = server->label;
    const bool was_last = counts && dial->failures >= dial->request.retries;
    dial->failures = MIN(dial->failures + counts, CONFIG_MAX_RETRIES);

    if (error == EMFILE || error == ENFILE)
        connection_close(connection, CLOSED_NO_RESOURCES);
    else if (!was_last)
        ask_for_server(dial);
    else if (has_queue_time(dial))
        start_over_soon(dial);
    else
        connection_close(connection, CLOSED_CONNECT_FAILED);
}

/* Descriptors come free, and a Unix server's backlog empties, with no event to say so. */
static void after_opening(struct dial *dial, int error) {
    struct connection *connection = dial->connection;
    if ((error == EMFILE || error == ENFILE || error == EAGAIN) && now_of(dial) < dial->deadline) {
        close_socket(dial);
        dial->retry_at = now_of(dial) + RETRY_PAUSE;
        connection_schedule(connection);
    } else if (error != 0) {
        fail_attempt(dial, error);
    }
}

static void give_up(struct dial *dial) {
    connection_close(dial->connection,
                     dial->failures > 0 ? CLOSED_CONNECT_FAILED : CLOSED_NO_SERVER);
}

static void take_answer(struct dial *dial) {
    struct connection *connection = dial->connection;
    connection->server = take_pointer(dial->request.server);
    if (!connection->server) {
        if (dial->request.tried_count > 0)
            start_over_soon(dial);
        else
            give_up(dial);
        return;
    }
    dial->granted_at = now_of(dial);
    if (dial->failures == 0)
        sampler_note_queued(connection, dial->granted_at - dial->started);
    connection->retries = dial->failures;
    counters_add(connection_counters(connection), COUNT_RETRIES, dial->failures > 0);
    const int error = -server_socket_open(connection, &dial->request.source);
    trace_note(connection, TRACE_CONNECTING, NULL);
    set_deadline(dial, connect_deadline(dial), 0);
    after_opening(dial, error);
}

static void ask_for_server(struct dial *dial) {
    if (balance_acquire(&dial->request, now_of(dial)) == ANSWER_WAIT) {
        trace_note(dial->connection, TRACE_QUEUED, NULL);
        set_deadline(dial, queue_deadline(dial), 0);
    } else {
        take_answer(dial);
    }
}

static void start_over(struct dial *dial) {
    dial->is_pausing = false;
    dial->connection->setup->failed_server = NULL;
    balance_finish(&dial->request);
    ask_for_server(dial);
}

/* The server has none of the client's bytes yet, so the client can still go to another. */
static void leave_server(struct dial *dial) {
    struct connection *connection = dial->connection;
    close_socket(dial);
    balance_release(take_pointer(connection->server), now_of(dial));
    connection->drain_at = NEVER;
    ask_for_server(dial);
}

/* The server may have been replaced while the answer was on its way. */
static void on_answered(struct task *task) {
    struct dial *dial = container_of(task, struct dial, request.answered);
    if (dial->request.server && server_outcome(dial->request.server) != CONNECTIONS_STAY) {
        dial->connection->server = take_pointer(dial->request.server);
        leave_server(dial);
    } else {
        take_answer(dial);
    }
}

static bool is_replaced(const struct dial *dial) {
    return dial->request.is_exclusive &&
           server_outcome(dial->connection->server) != CONNECTIONS_STAY;
}

static void succeed(struct dial *dial) {
    struct connection *connection = dial->connection;
    const struct channel *client = connection_channel(connection, CLIENT);
    const struct channel *server = connection_channel(connection, SERVER);
    connection->connect_time = now_of(dial) - dial->started;
    counters_observe(connection_counters(connection), CONNECT_TIMES, connection->connect_time);
    histogram_observe(&connection_traffic(connection)->values[TRAFFIC_CONNECT_TIMES],
                      traffic_bounds, now_of(dial) - MAX(dial->granted_at, dial->started));
    /*
     * With nothing about to go out, the held ACK must: the server may be the one to speak first.
     * After a PROXY header or TLS, `readable` may only mean that no read has found it empty.
     */
    const bool was_read = connection->setup->behind_proxy || tls_session_of(client);
    const bool has_bytes = server->output || (client->readable && client->error == 0 &&
                                              (!was_read || channel_has_unread(client)));
    if (!has_bytes && !server->is_unix)
        socket_set_option(server->fd, IPPROTO_TCP, TCP_QUICKACK, 1);
    balance_succeed(&dial->request, connection->server, now_of(dial));
    trace_note(connection, TRACE_CONNECTED, NULL);
    pipeline_next(connection);
}

static void on_tls_turn(struct handshake_turn *turn) {
    struct dial *dial = pipeline_context(container_of(turn, struct tls_setup, turn)->connection);
    const int result = is_replaced(dial) ? -ESTALE : tls_connect_step(dial->tls);
    if (result == 0) {
        tls_connect_free(take_pointer(dial->tls));
        succeed(dial);
    } else if (result == -ESTALE) {
        leave_server(dial);
    } else if (result != -EAGAIN && result != -ECANCELED) {
        fail_attempt(dial, -result);
    }
}

static void on_tls_evicted(struct handshake_turn *turn) {
    fail_attempt(pipeline_context(container_of(turn, struct tls_setup, turn)->connection),
                 ETIMEDOUT);
}

static int start_tls(struct dial *dial) {
    dial->tls = tls_connect_start(dial->connection, on_tls_turn, on_tls_evicted);
    return dial->tls ? 0 : -ENOMEM;
}

/* PostgreSQL takes a handshake only after its own request for one. */
static bool needs_ssl_request(const struct dial *dial) {
    const bool is_postgres = connection_config(dial->connection)->protocol == PROTOCOL_POSTGRES ||
                             dial->request.is_postgres;
    return dial->connection->setup->owes_ssl_request || (dial->request.has_tls && is_postgres);
}

/* The socket is connected. Returns 0 once it is ready for TLS or for the client's bytes. */
static int send_preamble(struct dial *dial) {
    const enum send_proxy version = dial->request.send_proxy;
    if (dial->awaits_consent)
        return preamble_read_consent(dial->connection);
    if (!needs_ssl_request(dial))
        return dial->request.has_tls ? preamble_send(dial->connection, version, false)
                                     : preamble_queue(dial->connection, version);
    dial->awaits_consent = true;
    return preamble_send(dial->connection, version, true) ?: -EAGAIN;
}

static void on_connected(struct dial *dial) {
    if (is_replaced(dial)) {
        leave_server(dial);
        return;
    }
    int result = send_preamble(dial);
    if (result == 0 && dial->request.has_tls)
        result = start_tls(dial) ?: -EAGAIN;
    if (result == 0)
        succeed(dial);
    else if (result == -ENOMEM)
        connection_close(dial->connection, CLOSED_NO_RESOURCES);
    else if (result != -EAGAIN)
        fail_attempt(dial, -result);
}

static void on_ready(struct connection *connection, enum side side) {
    const struct channel *client = connection_channel(connection, CLIENT);
    const struct channel *server = connection_channel(connection, SERVER);
    struct dial *dial = pipeline_context(connection);
    if (side == CLIENT) {
        if (connection->server || client->error == 0)
            return;
        if (!server->output && !channel_has_unread(client))
            connection_close(connection, CLOSED_CLIENT_RESET);
        else /* what it sent is due, but it may not hold its place for ever */
            set_deadline(dial, MIN(dial->deadline, connect_deadline(dial)), dial->retry_at);
        return;
    }
    /* After a reset there was a connection, and the server may have sent something on it. */
    if (dial->tls)
        tls_setup_wake(dial->tls);
    else if (server->error != 0 && server->error != ECONNRESET && server->error != EPIPE)
        fail_attempt(dial, server->error);
    else if (server->writable)
        on_connected(dial);
}

static nanos next_deadline(const struct connection *connection) {
    const struct dial *dial = pipeline_context(connection);
    return dial->retry_at != 0 ? MIN(dial->retry_at, dial->deadline) : dial->deadline;
}

static void on_timeout(struct connection *connection) {
    struct dial *dial = pipeline_context(connection);
    if (now_of(dial) < next_deadline(connection))
        return;
    const bool was_held_up = dial->retry_at != 0;
    dial->retry_at = 0;
    if (connection->server && was_held_up) {
        after_opening(dial, -server_socket_open(connection, &dial->request.source));
    } else if (connection->server) { /* a handshake that has not had its turn is our own fault */
        fail_attempt(dial, dial->tls && !dial->tls->handshake ? ENOBUFS : ETIMEDOUT);
    } else if (!was_held_up) {
        if (extends_wait(dial))
            return;
        balance_withdraw(&dial->request);
        if (dial->request.server)
            take_answer(dial);
        else
            give_up(dial);
    } else if (dial->is_pausing) {
        start_over(dial);
    } else if (balance_acquire(&dial->request, now_of(dial)) != ANSWER_WAIT) {
        take_answer(dial);
    }
}

static struct dial *prepare(struct connection *connection) {
    struct dial *dial = pipeline_context(connection);
    dial->connection = connection;
    dial->request.pool = connection->setup->pool;
    dial->request.client = connection_client_ip(connection);
    dial->request.client_peer = &connection->client;
    dial->request.loop = connection->worker->loop;
    dial->request.waits_for_any = timeouts_of(dial)->queue != QUEUE_AUTO;
    dial->request.answered.run = on_answered;
    pipeline_hold(connection, &dial_handler, true);
    return dial;
}

static void on_active(struct connection *connection) {
    struct dial *dial = prepare(connection);
    dial->started = now_of(dial);
    ask_for_server(dial);
}

static const char *state_name(const struct connection *connection) {
    return connection->server ? "connecting" : "waiting";
}

static void on_closed(struct connection *connection) {
    if (pipeline_is_active(connection, &dial_handler)) {
        struct dial *dial = pipeline_context(connection);
        if (!connection->server) {
            balance_withdraw(&dial->request);
            connection->server = dial->request.server;
        }
        balance_finish(&dial->request);
        tls_connect_free(take_pointer(dial->tls));
    }
    if (connection->server)
        balance_release(take_pointer(connection->server), worker_now(connection->worker));
}

static void save(const struct connection *connection, struct state_writer *writer) {
    state_put_number(writer, TAG_SERVER, connection->server ? connection->server->number : 0);
    if (!pipeline_is_active(connection, &dial_handler))
        return;
    const struct dial *dial = pipeline_context(connection);
    for (unsigned i = 0; i < dial->request.tried_count; i++)
        state_put_number(writer, TAG_TRIED, dial->request.tried[i]->number);
    if (dial->tls)
        state_put_number(writer, TAG_TLS_HAS_BEGUN, tls_setup_has_begun(dial->tls));
}

static int restore(struct connection *connection, struct state_record record,
                   const struct state_reader *reader) {
    struct server *server =
        state_object(reader, STATE_SERVER, state_number(state_find(record, TAG_SERVER)));
    struct dial *dial = pipeline_is_active(connection, &dial_handler) ? prepare(connection) : NULL;
    connection->server = server;
    if (server)
        balance_restore_grant(server, dial ? &dial->request : NULL);
    if (!dial)
        return connection->setup ? -EBADMSG : 0;
    if (!dial->request.pool || (server ? server->pool != dial->request.pool
                                       : connection_channel(connection, SERVER)->fd >= 0))
        return -EBADMSG;
    state_for_each (number, record, TAG_TRIED) {
        struct server *tried = state_object(reader, STATE_SERVER, state_number(number));
        if (!tried || tried->pool != dial->request.pool)
            return -EBADMSG;
        balance_rule_out(&dial->request, tried);
        connection->setup->failed_server = tried->label;
    }
    /* It queues again only once all connections are counted, in its worker's order of arrival. */
    if (!server && !dial->is_pausing)
        dial->retry_at = dial->started;
    const struct state_record has_begun = state_find(record, TAG_TLS_HAS_BEGUN);
    if (!has_begun.data)
        return 0;
    const int result = connection_channel(connection, SERVER)->fd < 0 ? -EBADMSG : start_tls(dial);
    if (result == 0)
        dial->tls->is_interrupted = state_number(has_begun);
    return result;
}

static void reconcile(struct connection *connection) {
    const enum outcome outcome =
        connection->server ? server_outcome(connection->server) : CONNECTIONS_STAY;
    if (outcome == CONNECTIONS_STAY)
        return;
    if (pipeline_is_active(connection, &dial_handler))
        leave_server(pipeline_context(connection));
    else if (outcome == CONNECTIONS_END)
        connection_close(connection, CLOSED_SERVER_DOWN);
    else
        connection_set_drain(connection, MIN(connection->drain_at, worker_now(connection->worker)));
}

static bool is_needed(const struct listener_config *config) {
    return config->mode == MODE_PROXY;
}

const struct handler dial_handler = {
    .name = "dial",
    .context_size = sizeof(struct dial),
    .fields = dial_fields,
    .is_needed = is_needed,
    .active = on_active,
    .ready = on_ready,
    .deadline = next_deadline,
    .timeout = on_timeout,
    .state_name = state_name,
    .closed = on_closed,
    .save = save,
    .restore = restore,
    .reconcile = reconcile,
};
