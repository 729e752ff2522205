/* Each statistic, declared once: its place in the JSON, and its metric if it has one. */
#include "control/stats_format.h"

/* The key, offset and type all come from the member, so a misspelling does not compile. */
/* clang-format off */
#define MEMBER(owner, member) .key = #member, .offset = offsetof(struct owner, member)
#define FIELD(owner, member)                                                                       \
    MEMBER(owner, member), .type = _Generic(((struct owner *)NULL)->member,                        \
        uint64_t: FIELD_NUMBER, nanos: FIELD_SECONDS, bool: FIELD_FLAG, const char *: FIELD_TEXT,  \
        const char **: FIELD_TEXT_LIST, struct totals: FIELD_COUNTERS,                             \
        struct reason_counts: FIELD_REASONS, struct time_sum: FIELD_TIME_SUM,                      \
        struct change_row *: FIELD_HISTORY)
/* clang-format on */
#define OBJECT(member, table) MEMBER(stats, member), .type = FIELD_OBJECT, .fields = (table)
#define ROWS(member, row, table)                                                                   \
    MEMBER(stats, member), .type = FIELD_ROWS, .fields = (table), .row_size = sizeof(struct row)
#define PUBLIC(owner, member) FIELD(owner, member), .is_public = true
#define METRIC(name, meaning) .metric = (name), .help = (meaning)

static const struct field totals_fields[] = {
    {FIELD(listener_row, active)},
    {FIELD(listener_row, counters)},
    {0},
};

static const struct field listener_fields[] = {
    {PUBLIC(listener_row, name), .label = "listener"},
    {PUBLIC(listener_row, mode)},
    {PUBLIC(listener_row, addresses)},
    {FIELD(listener_row, active), METRIC("connections_active", "Open connections")},
    {FIELD(listener_row, counters)},
    {0},
};

static const struct field loop_fields[] = {
    {PUBLIC(event_loop_row, name), .label = "loop"},
    {PUBLIC(event_loop_row, role)},
    {FIELD(event_loop_row, active), METRIC("loop_connections", "Connections on the loop")},
    {FIELD(event_loop_row, busy_seconds), METRIC("loop_busy_seconds_total", "Time spent working")},
    {FIELD(event_loop_row, lag_seconds),
     METRIC("loop_lag_seconds", "The longest turn of the last few seconds")},
    {FIELD(event_loop_row, turns), METRIC("loop_turns_total", "Turns of the loop")},
    {FIELD(event_loop_row, empty_turns),
     METRIC("loop_empty_turns_total", "Turns that found nothing to do")},
    {FIELD(event_loop_row, tasks_refused),
     METRIC("loop_tasks_refused_total", "Tasks refused at max_pending_tasks")},
    {0},
};

static const struct field pool_fields[] = {
    {PUBLIC(pool_row, name), .label = "pool"},
    {FIELD(pool_row, failover), METRIC("pool_failover", "Whether it uses one server at a time")},
    {FIELD(pool_row, servers), METRIC("pool_servers", "Servers in the pool")},
    {FIELD(pool_row, servers_up), METRIC("pool_servers_up", "Servers that take new clients")},
    {FIELD(pool_row, queued), METRIC("pool_clients_queued", "Clients that wait for a server")},
    {0},
};

const struct field server_fields[] = {
    {PUBLIC(server_row, pool), .label = "pool"},
    {PUBLIC(server_row, address), .label = "server"},
    {PUBLIC(server_row, name)},
    {PUBLIC(server_row, host)},
    {PUBLIC(server_row, state)},
    {PUBLIC(server_row, role)},
    {FIELD(server_row, also_passing),
     METRIC("server_also_passing", "Whether it passes its check beside the active server")},
    {FIELD(server_row, in_service), METRIC("server_up", "Whether the server takes new clients")},
    {FIELD(server_row, down),
     METRIC("server_down", "Whether it is down or failing, and not drained")},
    {FIELD(server_row, drained), METRIC("server_drained", "Whether it is drained or draining")},
    {FIELD(server_row, state_seconds)},
    {FIELD(server_row, state_changes),
     METRIC("server_state_changes_total", "Times that it went down or came back")},
    {FIELD(server_row, history)},
    {FIELD(server_row, weight)},
    {FIELD(server_row, backup)},
    {FIELD(server_row, removed)},
    {FIELD(server_row, active),
     METRIC("server_connections_active", "Open connections to the server")},
    {FIELD(server_row, max_connections)},
    {FIELD(server_row, connections), METRIC("server_connections_total", "Connects tried")},
    {FIELD(server_row, failures), METRIC("server_connect_failures_total", "Connects that failed")},
    {FIELD(server_row, connects), METRIC("server_connect_successes_total", "Connects that worked")},
    {FIELD(server_row, connect_seconds),
     METRIC("server_connect_seconds_total", "Time taken by the connects that worked")},
    {FIELD(server_row, replies), METRIC("server_replies_total", "Replies that were timed")},
    {FIELD(server_row, reply_seconds),
     METRIC("server_reply_seconds_total", "Time from requests to their replies")},
    {FIELD(server_row, bytes_in), METRIC("server_sent_bytes_total", "Bytes written to the server")},
    {FIELD(server_row, bytes_out),
     METRIC("server_received_bytes_total", "Bytes read from the server")},
    {FIELD(server_row, check_failures),
     METRIC("server_check_failures_total", "Health checks that failed")},
    {PUBLIC(server_row, last_check)},
    {0},
};

static const struct field certificate_fields[] = {
    {PUBLIC(certificate_row, file), .label = "file"},
    {PUBLIC(certificate_row, names)},
    {PUBLIC(certificate_row, key_type)},
    {FIELD(certificate_row, expires_at),
     METRIC("certificate_expiry_timestamp_seconds", "When the certificate in use expires")},
    {FIELD(certificate_row, expires_in_seconds)},
    {0},
};

static const struct field buffer_fields[] = {
    {FIELD(buffer_stats, bytes_held), METRIC("buffer_bytes", "Memory that holds unsent bytes")},
    {FIELD(buffer_stats, pipes_held), METRIC("pipes", "Pipes that hold unsent bytes")},
    {0},
};

static const struct field io_fields[] = {
    {FIELD(io_stats, io_uring)},
    {FIELD(io_stats, splice)},
    {FIELD(io_stats, batched_calls),
     METRIC("batched_calls_total", "Reads and writes done through io_uring")},
    {FIELD(io_stats, plain_calls),
     METRIC("plain_calls_total", "Reads and writes done as plain system calls")},
    {FIELD(io_stats, copied_bytes), METRIC("copied_bytes_total", "Bytes relayed by copying")},
    {FIELD(io_stats, spliced_bytes), METRIC("spliced_bytes_total", "Bytes relayed by splice")},
    {0},
};

static const struct field offload_fields[] = {
    {FIELD(offload_stats, available),
     METRIC("offload_available", "Whether the kernel can forward")},
    {FIELD(offload_stats, problem)},
    {FIELD(offload_stats, loader_pid)},
    {FIELD(offload_stats, connections),
     METRIC("offload_connections", "Connections that the kernel forwards")},
    {FIELD(offload_stats, handed_over),
     METRIC("offload_handed_over_total", "Connections that the kernel has taken")},
    {FIELD(offload_stats, kept),
     METRIC("offload_kept_total", "Connections that stayed on sockets")},
    {0},
};

static const struct field log_fields[] = {
    {FIELD(log_stats, dropped),
     METRIC("log_dropped_lines_total", "Log lines that could not be written")},
    {FIELD(log_stats, access_dropped),
     METRIC("access_log_dropped_lines_total", "The same for the access log")},
    {0},
};

static const struct field reload_fields[] = {
    {FIELD(reload_stats, ok), METRIC("last_reload_ok", "Whether the last reload worked")},
    {MEMBER(reload_stats, error), .type = FIELD_LINES},
    {0},
};

const struct field stats_fields[] = {
    {PUBLIC(stats, version)},
    {FIELD(stats, pid)},
    {FIELD(stats, uptime_seconds),
     METRIC("uptime_seconds", "Time since the start, across upgrades")},
    {FIELD(stats, stopping), METRIC("stopping", "Whether the daemon is stopping")},
    {FIELD(stats, max_connections), METRIC("max_connections", "The cap on connections")},
    {OBJECT(totals, totals_fields)},
    {ROWS(listeners, listener_row, listener_fields)},
    {ROWS(loops, event_loop_row, loop_fields)},
    {ROWS(pools, pool_row, pool_fields)},
    {ROWS(servers, server_row, server_fields)},
    {ROWS(certificates, certificate_row, certificate_fields)},
    {FIELD(stats, certificate_renewal_ok),
     METRIC("certificate_renewal_ok", "Whether every changed certificate file could be taken")},
    {OBJECT(buffers, buffer_fields)},
    {OBJECT(io, io_fields)},
    {OBJECT(offload, offload_fields)},
    {OBJECT(log, log_fields)},
    {FIELD(stats, moved_connections),
     METRIC("moved_connections_total", "Connections moved from a busy worker to an idle one")},
    {FIELD(stats, snapshots), METRIC("snapshots", "Configurations that are still in use")},
    {FIELD(stats, reloads), METRIC("reloads_total", "Reloads that worked")},
    {FIELD(stats, upgrades), METRIC("upgrades_total", "Upgrades that worked")},
    {FIELD(stats, config_stale),
     METRIC("config_stale", "Whether the configuration on disk differs from the one in force")},
    {OBJECT(last_reload, reload_fields)},
    {0},
};
