#include "connection/counters.h"

#include <string.h>

const struct counter_info counter_table[NAMED_COUNTERS] = {
    [COUNT_ACCEPTED] = {NULL, "accepted", "Connections accepted", "connections_accepted_total"},
    [COUNT_BYTES_IN] = {NULL, "bytes_in", "Bytes read from clients", "received_bytes_total"},
    [COUNT_BYTES_OUT] = {NULL, "bytes_out", "Bytes written to clients", "sent_bytes_total"},
    [COUNT_RETRIES] = {NULL, "retries", "Connects tried after one had failed",
                       "connect_retries_total"},
    [COUNT_IDLE_EVENTS] = {NULL, "idle_events", "Idle periods that ran out", "idle_events_total"},
    [COUNT_TLS_HANDSHAKES] = {NULL, "tls_handshakes", "TLS handshakes completed with clients",
                              "tls_handshakes_total"},
    [COUNT_TLS_RESUMED] = {NULL, "tls_resumed",
                           "Those of the TLS handshakes that resumed a session",
                           "tls_resumed_total"},
    [COUNT_SERVER_TLS_FAILURES] = {NULL, "server_tls_failures",
                                   "TLS handshakes with servers that failed",
                                   "server_tls_failures_total"},

    [REJECTED_DENIED] = {"rejected", "denied", "the client's address is not allowed", NULL},
    [REJECTED_BLOCKED] = {"rejected", "blocked", "the client's address is blocked", NULL},
    [REJECTED_CONNECTIONS] = {"rejected", "connections", "the listener was full", NULL},
    [REJECTED_PER_SOURCE] = {"rejected", "per_source", "the client had too many connections", NULL},
    [REJECTED_ACCEPT_RATE] = {"rejected", "accept_rate", "clients were arriving too fast", NULL},

    [CLOSED_FINISHED] = {"closed", "finished", "both sides finished", NULL},
    [CLOSED_CLIENT_RESET] = {"closed", "client_reset", "the client reset or vanished", NULL},
    [CLOSED_SERVER_RESET] = {"closed", "server_reset", "the server reset or vanished", NULL},
    [CLOSED_CONNECT_FAILED] = {"closed", "connect_failed", "no server could be reached", NULL},
    [CLOSED_NO_SERVER] = {"closed", "no_server", "every server was down or full", NULL},
    [CLOSED_IDLE] = {"closed", "idle", "nothing moved in either direction", NULL},
    [CLOSED_READ_IDLE] = {"closed", "read_idle", "nothing came from the client", NULL},
    [CLOSED_WRITE_IDLE] = {"closed", "write_idle", "nothing went to the client", NULL},
    [CLOSED_HALF_CLOSED] = {"closed", "half_closed", "nothing moved after one side finished", NULL},
    [CLOSED_HANDSHAKE_TIMEOUT] = {"closed", "handshake_timeout",
                                  "the PROXY header, ClientHello or TLS handshake took too long",
                                  NULL},
    [CLOSED_BAD_PROXY_HEADER] = {"closed", "bad_proxy_header",
                                 "the PROXY header was missing or malformed", NULL},
    [CLOSED_UNTRUSTED_PROXY_HEADER] = {"closed", "untrusted_proxy_header",
                                       "a peer outside accept_proxy sent a PROXY header", NULL},
    [CLOSED_BAD_HELLO] = {"closed", "bad_hello", "the client's opening was malformed or too long",
                          NULL},
    [CLOSED_NO_ROUTE] = {"closed", "no_route", "no route matched", NULL},
    [CLOSED_NOT_TLS] = {"closed", "not_tls", "the client did not speak TLS", NULL},
    [CLOSED_TLS_VERSION] = {"closed", "tls_version", "the client's TLS is too old", NULL},
    [CLOSED_TLS_CIPHER] = {"closed", "tls_cipher",
                           "the client shares no cipher, group or signature scheme", NULL},
    [CLOSED_TLS_ALPN] = {"closed", "tls_alpn", "the client shares no ALPN protocol", NULL},
    [CLOSED_TLS_NO_CERTIFICATE] = {"closed", "tls_no_certificate",
                                   "the client showed no certificate", NULL},
    [CLOSED_TLS_BAD_CERTIFICATE] = {"closed", "tls_bad_certificate",
                                    "the client's certificate was refused", NULL},
    [CLOSED_TLS_ALERT] = {"closed", "tls_alert", "the client refused the TLS handshake", NULL},
    [CLOSED_TLS_ABANDONED] = {"closed", "tls_abandoned", "the client left during the TLS handshake",
                              NULL},
    [CLOSED_TLS_OVERLOAD] = {"closed", "tls_overload",
                             "its slow TLS handshake made way for another", NULL},
    [CLOSED_TLS_INTERRUPTED] = {"closed", "tls_interrupted",
                                "its slow TLS handshake was ended by an upgrade", NULL},
    [CLOSED_TLS_HANDSHAKE] = {"closed", "tls_handshake", "the TLS handshake failed", NULL},
    [CLOSED_TLS_ERROR] = {"closed", "tls_error", "a bad record or an alert broke the TLS session",
                          NULL},
    [CLOSED_KILLED] = {"closed", "killed", "an operator killed it", NULL},
    [CLOSED_DRAINED] = {"closed", "drained", "its server was drained", NULL},
    [CLOSED_SERVER_DOWN] = {"closed", "server_down", "its server went down", NULL},
    [CLOSED_SHUTDOWN] = {"closed", "shutdown", "the daemon was stopping", NULL},
    [CLOSED_NO_RESOURCES] = {"closed", "no_resources",
                             "the daemon ran out of memory or descriptors", NULL},
};

const struct histogram_info histogram_table[HISTOGRAM_COUNT] = {
    [CONNECT_TIMES] = {"connect_seconds",
                       "Time to get a connection to a server, with waits and retries",
                       HISTOGRAM_CONNECT,
                       {250 * MICROSECOND, 500 * MICROSECOND, MILLISECOND, 2500 * MICROSECOND,
                        5 * MILLISECOND, 10 * MILLISECOND, 25 * MILLISECOND, 100 * MILLISECOND,
                        250 * MILLISECOND, SECOND, 2500 * MILLISECOND, 10 * SECOND}},
    [LIFETIMES] = {"connection_duration_seconds",
                   "Lifetime of the connections that were not rejected",
                   HISTOGRAM_LIFETIME,
                   {MILLISECOND, 10 * MILLISECOND, 100 * MILLISECOND, SECOND, 5 * SECOND,
                    15 * SECOND, MINUTE, 5 * MINUTE, 15 * MINUTE, HOUR, 6 * HOUR, DAY}},
};

void counters_observe(struct worker_counters *counters, enum histogram_id id, nanos duration) {
    const struct histogram_info *histogram = &histogram_table[id];
    histogram_observe(&counters->values[histogram->first], histogram->bounds, duration);
}

/* `accepted` is read last, so that a busy worker's endings never outnumber it. */
void totals_add_counters(struct totals *totals, const struct worker_counters *counters) {
    for (size_t i = ALL_COUNTERS; i-- > 0;)
        totals->values[i] += atomic_load_explicit(&counters->values[i], memory_order_acquire);
}

void totals_add(struct totals *totals, const struct totals *more) {
    for (size_t i = 0; i < ALL_COUNTERS; i++)
        totals->values[i] += more->values[i];
}

uint64_t totals_active(const struct totals *totals) {
    uint64_t active = totals->values[COUNT_ACCEPTED];
    for (size_t i = 0; i < NAMED_COUNTERS; i++)
        if (counter_table[i].group)
            active -= MIN(active, totals->values[i]);
    return active;
}

enum {
    TAG_NAME = 1,
    TAG_VALUE = 2
};

/* A counter has one value and a histogram many. Those with nothing but zeros are left out. */
static void save_values(const char *name, const uint64_t *values, size_t count,
                        struct state_writer *writer, uint8_t tag) {
    while (count > 0 && values[count - 1] == 0)
        count--;
    if (count == 0)
        return;
    const size_t record = state_begin(writer, tag);
    state_put_text(writer, TAG_NAME, name);
    for (size_t i = 0; i < count; i++)
        state_put_number(writer, TAG_VALUE, values[i]);
    state_end(writer, record);
}

void totals_save(const struct totals *totals, struct state_writer *writer, uint8_t tag) {
    for (size_t i = 0; i < NAMED_COUNTERS; i++)
        save_values(counter_table[i].name, &totals->values[i], 1, writer, tag);
    for (size_t i = 0; i < HISTOGRAM_COUNT; i++)
        save_values(histogram_table[i].name, &totals->values[histogram_table[i].first],
                    HISTOGRAM_VALUES, writer, tag);
}

struct totals totals_restore(struct state_record record, uint8_t tag) {
    struct totals totals = {0};
    state_for_each (saved, record, tag) {
        const char *name = state_text(state_find(saved, TAG_NAME)) ?: "";
        for (size_t i = 0; i < NAMED_COUNTERS; i++)
            if (strcmp(name, counter_table[i].name) == 0)
                totals.values[i] = state_number(state_find(saved, TAG_VALUE));
        for (size_t i = 0; i < HISTOGRAM_COUNT; i++)
            for (size_t j = 0; strcmp(name, histogram_table[i].name) == 0 && j < HISTOGRAM_VALUES;
                 j++)
                totals.values[histogram_table[i].first + j] =
                    state_number(state_next(&saved, TAG_VALUE));
    }
    return totals;
}
