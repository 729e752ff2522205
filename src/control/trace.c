/*
 * `trace`: follows each connection from when it first matches until it closes. Workers write its
 * events into memory, and the main loop takes them from there when the reader has room. One lock
 * covers all traces; it is never held while a reader is written to.
 */
#include "connection/trace.h"

#include "base/hash.h"
#include "control/control.h"
#include "control/filter.h"
#include "control/trace_lines.h"
#include "handler/offloaded.h"

#define TRACES_MAX 8

struct followed {
    uint64_t id;
    struct traffic_seen seen;
    UT_hash_handle hh;
};

struct trace {
    struct selection selection;
    struct followed *followed; /* by id */
    struct trace_lines lines;
    LIST_ENTRY(trace) link;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, trace) traces;
static size_t trace_count;

/* Traces with `waiting_for`, the one filter that traffic can make a connection match. */
static _Atomic size_t traffic_filters;

static struct followed *start_following(struct trace *trace, const struct connection *connection) {
    struct followed *followed = calloc(1, sizeof *followed);
    if (followed) {
        followed->id = connection->id;
        HASH_ADD(hh, trace->followed, id, sizeof followed->id, followed);
    }
    if (!followed || !hash_added(followed)) {
        free(followed);
        trace->lines.dropped++;
        return NULL;
    }
    for (enum side side = CLIENT; side <= SERVER && !connection->setup; side++) {
        followed->seen.read[side] = connection->io.channels[side].bytes_read;
        followed->seen.written[side] = connection->io.channels[side].bytes_written;
    }
    return followed;
}

/* Returns whether the trace follows the connection. */
static bool tell_trace(struct trace *trace, struct connection *connection, enum trace_event event,
                       const char *detail) {
    struct followed *followed;
    HASH_FIND(hh, trace->followed, &connection->id, sizeof connection->id, followed);
    if (!followed) {
        const bool may_match = event != TRACE_TRAFFIC || trace->selection.filter.waiting_for;
        if (!may_match || !selection_has(&trace->selection, connection) ||
            !(followed = start_following(trace, connection)))
            return false;
        if (event != TRACE_ACCEPTED)
            trace_lines_add(&trace->lines, connection, TRACE_FOLLOWING, NULL);
    }
    trace_lines_add_traffic(&trace->lines, connection, &followed->seen);
    if (event != TRACE_TRAFFIC && event != TRACE_FOLLOWING)
        trace_lines_add(&trace->lines, connection, event, detail);
    if (event == TRACE_CLOSED || event == TRACE_REJECTED) {
        HASH_DEL(trace->followed, followed);
        free(followed);
    }
    return true;
}

static void on_event(struct connection *connection, enum trace_event event, const char *detail) {
    if (event == TRACE_TRAFFIC &&
        (connection->is_closed || (!connection->is_traced && traffic_filters == 0)))
        return;
    connection->is_traced = false;
    pthread_mutex_lock(&lock);
    struct trace *trace;
    LIST_FOREACH (trace, &traces, link)
        connection->is_traced |= tell_trace(trace, connection, event, detail);
    pthread_mutex_unlock(&lock);
}

static void take_lines(struct client *client) {
    pthread_mutex_lock(&lock);
    struct trace_lines lines = client->trace->lines;
    client->trace->lines = (struct trace_lines){0};
    pthread_mutex_unlock(&lock);
    trace_lines_move(&lines, &client->reply);
}

void trace_end(struct client *client, const char *reason) {
    struct trace *trace = client->trace;
    pthread_mutex_lock(&lock);
    LIST_REMOVE(trace, link);
    pthread_mutex_unlock(&lock);
    traffic_filters -= trace->selection.filter.waiting_for != NULL;
    if (--trace_count == 0)
        client->control->service->workers.tracer = NULL;

    take_lines(client);
    trace_put_notice(&client->reply, "ended", reason);
    struct followed *followed = trace->followed;
    HASH_CLEAR(hh, trace->followed);
    for (struct followed *next; followed; followed = next) {
        next = followed->hh.next;
        free(followed);
    }
    free(take_pointer(client->trace));
}

static void look_at(struct connection_visit *visit, struct connection *connection) {
    (void)visit;
    offloaded_refresh(connection);
    trace_note(connection, TRACE_FOLLOWING, NULL);
}

static void free_visit(struct connection_visit *visit) {
    free(visit);
}

void command_trace(struct client *client) {
    if (trace_count == TRACES_MAX) {
        client_fail(client, "%d traces are under way already; end one first", TRACES_MAX);
        return;
    }
    cleanup_free struct connection_visit *visit = malloc(sizeof *visit);
    struct trace *trace = visit ? calloc(1, sizeof *trace) : NULL;
    if (!trace) {
        client_reply(client, NULL);
        return;
    }
    selection_init(&trace->selection, &client->request.filter);
    client->trace = trace;
    trace_count++;
    traffic_filters += trace->selection.filter.waiting_for != NULL;
    pthread_mutex_lock(&lock);
    LIST_INSERT_HEAD(&traces, trace, link);
    pthread_mutex_unlock(&lock);
    client->control->service->workers.tracer = on_event;

    *visit = (struct connection_visit){.each = look_at, .done = free_visit};
    service_for_each_connection(client->control->service, take_pointer(visit));
    trace_put_notice(&client->reply, "started", NULL);
    client_stream(client, take_lines);
}
