/* Apart from the histograms, the metrics are `stats` in another spelling, so the two agree. */
#include "control/metrics.h"

#include "control/report.h"

#define PREFIX "culvert_"

/* One value in `stats`. Its name says whether it is a counter, as Prometheus has it. */
struct metric {
    const char *section; /* NULL for the top level */
    const char *key;
    const char *name;
    const char *help;
};

static const struct metric metric_table[] = {
    {NULL, "uptime_seconds", "uptime_seconds", "Time since the start, across upgrades"},
    {NULL, "stopping", "stopping", "Whether the daemon is stopping"},
    {NULL, "max_connections", "max_connections", "The cap on connections"},
    {NULL, "snapshots", "snapshots", "Configurations that are still in use"},
    {NULL, "reloads", "reloads_total", "Reloads that worked"},
    {NULL, "upgrades", "upgrades_total", "Upgrades that worked"},
    {"last_reload", "ok", "last_reload_ok", "Whether the last reload worked"},
    {"listeners", "active", "connections_active", "Open connections"},
    {"loops", "active", "loop_connections", "Connections on the loop"},
    {"loops", "busy_seconds", "loop_busy_seconds_total", "Time spent working"},
    {"loops", "lag_seconds", "loop_lag_seconds", "The longest turn of the last few seconds"},
    {"loops", "turns", "loop_turns_total", "Turns of the loop"},
    {"loops", "empty_turns", "loop_empty_turns_total", "Turns that found nothing to do"},
    {"loops", "tasks_refused", "loop_tasks_refused_total", "Tasks refused at max_pending_tasks"},
    {"servers", "active", "server_connections_active", "Open connections to the server"},
    {"servers", "connections", "server_connections_total", "Connects tried"},
    {"servers", "failures", "server_connect_failures_total", "Connects that failed"},
    {"servers", "in_service", "server_up", "Whether the server takes new clients"},
    {"buffers", "bytes_held", "buffer_bytes", "Memory that holds unsent bytes"},
    {"buffers", "pipes_held", "pipes", "Pipes that hold unsent bytes"},
    {"io", "batched_calls", "batched_calls_total", "Reads and writes done through io_uring"},
    {"io", "plain_calls", "plain_calls_total", "Reads and writes done as plain system calls"},
    {"io", "copied_bytes", "copied_bytes_total", "Bytes relayed by copying"},
    {"io", "spliced_bytes", "spliced_bytes_total", "Bytes relayed by splice"},
    {"log", "dropped", "log_dropped_lines_total", "Log lines that could not be written"},
    {"log", "access_dropped", "access_log_dropped_lines_total", "The same for the access log"},
};

static void write_head(struct buffer *out, const char *name, const char *type, const char *help) {
    buffer_printf(out, "# HELP " PREFIX "%s %s.\n# TYPE " PREFIX "%s %s\n", name, help, name, type);
}

static const char *type_of(const char *name) {
    const char *suffix = strrchr(name, '_');
    return suffix && strcmp(suffix, "_total") == 0 ? "counter" : "gauge";
}

/* Without control characters, which json_text() has taken out, the two formats quote alike. */
static void write_label(struct buffer *out, const char *label, const json_t *value) {
    buffer_printf(out, "%s=", label);
    json_write(out, value);
}

static void write_labels(struct buffer *out, const char *section, const json_t *row) {
    if (strcmp(section, "servers") == 0) {
        write_label(out, "pool", json_object_get(row, "pool"));
        write_label(out, ",server", json_object_get(row, "address"));
    } else {
        write_label(out, strcmp(section, "loops") == 0 ? "loop" : "listener",
                    json_object_get(row, "name"));
    }
}

static void write_value(struct buffer *out, const json_t *value) {
    buffer_puts(out, " ");
    if (json_is_number(value))
        json_write(out, value);
    else
        buffer_puts(out, json_is_true(value) ? "1" : "0");
    buffer_puts(out, "\n");
}

static void write_metric(struct buffer *out, const json_t *stats, const struct metric *metric) {
    const json_t *section = metric->section ? json_object_get(stats, metric->section) : stats;
    write_head(out, metric->name, type_of(metric->name), metric->help);
    if (json_is_object(section)) {
        buffer_printf(out, PREFIX "%s", metric->name);
        write_value(out, json_object_get(section, metric->key));
    }
    for (size_t i = 0; metric->section && i < json_array_size(section); i++) {
        const json_t *row = json_array_get(section, i);
        buffer_printf(out, PREFIX "%s{", metric->name);
        write_labels(out, metric->section, row);
        buffer_puts(out, "}");
        write_value(out, json_object_get(row, metric->key));
    }
}

static void write_reasons(struct buffer *out, const json_t *stats, const char *group,
                          const char *name, const char *help) {
    write_head(out, name, "counter", help);
    const json_t *listeners = json_object_get(stats, "listeners");
    for (size_t i = 0; i < json_array_size(listeners); i++) {
        const json_t *listener = json_array_get(listeners, i);
        const char *reason;
        const json_t *count;
        json_object_foreach (json_object_get(listener, group), reason, count) {
            buffer_printf(out, PREFIX "%s{", name);
            write_labels(out, "listeners", listener);
            buffer_printf(out, ",reason=\"%s\"}", reason);
            write_value(out, count);
        }
    }
}

struct histogram_writer {
    struct buffer *out;
    const struct histogram_info *histogram;
};

static void write_histogram(const struct listener *listener, const struct totals *totals,
                            void *context) {
    struct buffer *out = ((struct histogram_writer *)context)->out;
    const struct histogram_info *histogram = ((struct histogram_writer *)context)->histogram;
    const uint64_t *values = &totals->values[histogram->first];
    cleanup_json json_t *name = json_text(listener->config->name);
    cleanup_buffer struct buffer labels = {0};
    write_label(&labels, "listener", name);
    out->failed |= labels.failed;
    const char *label = buffer_text(&labels);

    uintmax_t count = 0;
    for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++) {
        count += values[i];
        buffer_printf(out, PREFIX "%s_bucket{%s,le=\"%g\"} %ju\n", histogram->name, label,
                      clock_seconds(histogram->bounds[i]), count);
    }
    count += values[HISTOGRAM_BUCKETS];
    buffer_printf(out, PREFIX "%s_bucket{%s,le=\"+Inf\"} %ju\n", histogram->name, label, count);
    buffer_printf(out, PREFIX "%s_sum{%s} %.6f\n", histogram->name, label,
                  (double)values[HISTOGRAM_BUCKETS + 1] / 1e6);
    buffer_printf(out, PREFIX "%s_count{%s} %ju\n", histogram->name, label, count);
}

void metrics_write(struct service *service, struct buffer *out) {
    cleanup_json json_t *stats = report_stats(service);
    out->failed |= !stats;
    write_head(out, "build_info", "gauge", "The version that is running");
    buffer_puts(out, PREFIX "build_info{version=\"" PACKAGE_VERSION "\"} 1\n");
    for (const struct counter_info *info = counter_table; info->metric; info++)
        write_metric(out, stats,
                     &(struct metric){"listeners", info->name, info->metric, info->meaning});
    write_reasons(out, stats, "rejected", "connections_rejected_total", "Clients turned away");
    write_reasons(out, stats, "closed", "connections_closed_total", "Connections that ended");
    for (size_t i = 0; i < ARRAY_SIZE(metric_table); i++)
        write_metric(out, stats, &metric_table[i]);
    for (size_t i = 0; i < HISTOGRAM_COUNT; i++) {
        write_head(out, histogram_table[i].name, "histogram", histogram_table[i].meaning);
        service_each_listener(service, write_histogram,
                              &(struct histogram_writer){out, &histogram_table[i]});
    }
}
