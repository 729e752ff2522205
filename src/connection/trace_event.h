#pragma once

struct connection;

enum trace_event {
    TRACE_TRAFFIC, /* its channels may have changed; the trace finds out how */
    TRACE_FOLLOWING,
    TRACE_ACCEPTED,
    TRACE_REJECTED,
    TRACE_PROXY_HEADER,
    TRACE_ROUTED,
    TRACE_TLS,
    TRACE_QUEUED,
    TRACE_CONNECTING,
    TRACE_CONNECT_FAILED,
    TRACE_CONNECTED,
    TRACE_MOVED,
    TRACE_CLOSED,
};

typedef void trace_listener(struct connection *connection, enum trace_event event,
                            const char *detail);
