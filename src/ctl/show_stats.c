/* The layout of `stats`. */
#include "ctl/reply.h"
#include "ctl/show.h"

void show_identity(struct page *page, const json_t *stats) {
    page_put(page, STYLE_STRONG, "culvertd ");
    page_put(page, STYLE_STRONG, reply_text(stats, "version"));
    buffer_printf(&page->text, ", pid %.0f, up %s", reply_number(stats, "pid"),
                  human_seconds(reply_number(stats, "uptime_seconds")).text);
    if (reply_flag(stats, "stopping"))
        page_put(page, STYLE_WARNING, ", stopping");
}

/* Lists the counters of a group that are not zero. */
static void add_reasons(struct table *table, const json_t *totals, const char *group) {
    cleanup_buffer struct buffer text = {0};
    const char *name;
    const json_t *count;
    json_object_foreach (json_object_get(totals, group), name, count) {
        if (json_number_value(count) > 0)
            buffer_printf(&text, "%s%s %s", text.length > 0 ? ", " : "",
                          human_count(json_number_value(count)).text, name);
    }
    table->cells.failed |= text.failed;
    table_styled(table, STYLE_HEADING, group);
    table_text(table, text.length > 0 ? text.data : "none");
}

/* A row for the first to expire, and one if a renewal has failed. */
static void add_certificates(struct table *table, const json_t *stats) {
    const json_t *all = json_object_get(stats, "certificates"), *first = NULL, *each;
    size_t i;
    json_array_foreach (all, i, each)
        if (!first || reply_number(each, "expires_at") < reply_number(first, "expires_at"))
            first = each;
    if (first) {
        const double left = reply_number(first, "expires_in_seconds");
        table_styled(table, STYLE_HEADING, "certificates");
        table_printf(table, left > 0 ? STYLE_PLAIN : STYLE_BAD, "%zu in use; %s%s: %s",
                     json_array_size(all), left > 0 ? "next expiry in " : "expired",
                     left > 0 ? human_seconds(left).text : "", reply_text(first, "file"));
    }
    if (json_is_false(json_object_get(stats, "certificate_renewal_ok"))) {
        table_styled(table, STYLE_HEADING, "renewal");
        table_styled(table, STYLE_BAD, "failed: the log names the file");
    }
}

static void add_offload(struct table *table, const json_t *offload) {
    const char *problem = json_string_value(json_object_get(offload, "problem"));
    if (reply_flag(offload, "available")) {
        table_styled(table, STYLE_HEADING, "offload");
        table_printf(table, STYLE_PLAIN, "%.0f forwarded by the kernel now, %.0f in all",
                     reply_number(offload, "connections"), reply_number(offload, "handed_over"));
    }
    if (problem) {
        table_styled(table, STYLE_HEADING, "offload");
        table_styled(table, STYLE_WARNING, problem);
    }
    if (reply_sum(offload, "kept") > 0)
        add_reasons(table, offload, "kept");
}

static void show_totals(struct page *page, const json_t *stats) {
    static const struct column columns[] = {{NULL, COLUMN_WORD}, {NULL, COLUMN_NAME}};
    cleanup_table struct table table = TABLE_OF(columns);
    const json_t *totals = json_object_get(stats, "totals");
    table_styled(&table, STYLE_HEADING, "connections");
    table_printf(&table, STYLE_PLAIN, "%s active (limit %s), %s accepted, %s retried",
                 human_count(reply_number(totals, "active")).text,
                 human_count(reply_number(stats, "max_connections")).text,
                 human_count(reply_number(totals, "accepted")).text,
                 human_count(reply_number(totals, "retries")).text);
    add_reasons(&table, totals, "closed");
    add_reasons(&table, totals, "rejected");
    table_styled(&table, STYLE_HEADING, "traffic");
    table_printf(&table, STYLE_PLAIN, "%s in, %s out, %s held for slow readers",
                 human_bytes(reply_number(totals, "bytes_in")).text,
                 human_bytes(reply_number(totals, "bytes_out")).text,
                 human_bytes(reply_number(json_object_get(stats, "buffers"), "bytes_held")).text);

    const json_t *io = json_object_get(stats, "io");
    const double batched = reply_number(io, "batched_calls");
    const double calls = batched + reply_number(io, "plain_calls");
    const double spliced = reply_number(io, "spliced_bytes");
    const double bytes = spliced + reply_number(io, "copied_bytes");
    table_styled(&table, STYLE_HEADING, "data path");
    table_printf(&table, STYLE_PLAIN, "io_uring %s (%.0f%% of calls), splice %s (%.0f%% of bytes)",
                 reply_flag(io, "io_uring") ? "on" : "off", 100 * batched / MAX(calls, 1),
                 reply_flag(io, "splice") ? "on" : "off", 100 * spliced / MAX(bytes, 1));

    /* The other rows appear only when there is something to tell. */
    add_offload(&table, json_object_get(stats, "offload"));
    add_certificates(&table, stats);
    const json_t *log = json_object_get(stats, "log");
    const json_t *last_reload = json_object_get(stats, "last_reload");
    if (reply_number(stats, "reloads") + reply_number(stats, "upgrades") > 0) {
        table_styled(&table, STYLE_HEADING, "changes");
        table_printf(&table, STYLE_PLAIN, "%.0f by reload, %.0f by upgrade",
                     reply_number(stats, "reloads"), reply_number(stats, "upgrades"));
    }
    if (reply_sum(stats, "log") > 0) {
        table_styled(&table, STYLE_HEADING, "log");
        table_printf(&table, STYLE_WARNING, "dropped %.0f lines and %.0f access records",
                     reply_number(log, "dropped"), reply_number(log, "access_dropped"));
    }
    if (reply_flag(stats, "config_stale")) {
        table_styled(&table, STYLE_HEADING, "configuration");
        table_printf(&table, STYLE_WARNING, "the files on disk are not the ones in force");
    }
    if (json_is_false(json_object_get(last_reload, "ok"))) {
        const char *error = reply_text(last_reload, "error");
        table_styled(&table, STYLE_HEADING, "last reload");
        table_printf(&table, STYLE_BAD, "failed: %.*s", (int)strcspn(error, "\n"), error);
    }
    table_render(&table, page);
}

static void show_listeners(struct page *page, const json_t *stats) {
    static const struct column columns[] = {
        {"LISTENER", COLUMN_NAME}, {"MODE", COLUMN_WORD},       {"ADDRESS", COLUMN_NAME},
        {"ACTIVE", COLUMN_FIGURE}, {"ACCEPTED", COLUMN_FIGURE}, {"REJECTED", COLUMN_FIGURE},
        {"CUT", COLUMN_FIGURE},    {"IN", COLUMN_FIGURE},       {"OUT", COLUMN_FIGURE},
    };
    cleanup_table struct table table = TABLE_OF(columns);
    size_t i;
    const json_t *listener;
    json_array_foreach (json_object_get(stats, "listeners"), i, listener) {
        const json_t *addresses = json_object_get(listener, "addresses");
        table_text(&table, reply_text(listener, "name"));
        table_text(&table, reply_text(listener, "mode"));
        table_text(&table, json_string_value(json_array_get(addresses, 0)) ?: "(closed)");
        table_figure(&table, human_count(reply_number(listener, "active")));
        table_figure(&table, human_count(reply_number(listener, "accepted")));
        show_error_count(&table, human_count(reply_sum(listener, "rejected")));
        show_error_count(&table, human_count(reply_cut(listener)));
        table_figure(&table, human_bytes(reply_number(listener, "bytes_in")));
        table_figure(&table, human_bytes(reply_number(listener, "bytes_out")));

        /* Further addresses get rows of their own. */
        const size_t address_column = 2;
        for (size_t n = 1; n < json_array_size(addresses); n++) {
            const char *address = json_string_value(json_array_get(addresses, n)) ?: "-";
            for (size_t column = 0; column < table.column_count; column++)
                table_text(&table, column == address_column ? address : "");
        }
    }
    table_render(&table, page);
}

static void show_loops(struct page *page, const json_t *stats) {
    static const struct column columns[] = {
        {"LOOP", COLUMN_NAME},  {"ACTIVE", COLUMN_FIGURE}, {"BUSY", COLUMN_FIGURE},
        {"LAG", COLUMN_FIGURE}, {"TURNS", COLUMN_FIGURE},  {"REFUSED", COLUMN_FIGURE},
    };
    cleanup_table struct table table = TABLE_OF(columns);
    size_t i;
    const json_t *loop;
    json_array_foreach (json_object_get(stats, "loops"), i, loop) {
        table_text(&table, reply_text(loop, "name"));
        table_figure(&table, human_count(reply_number(loop, "active")));
        table_figure(&table, human_seconds(reply_number(loop, "busy_seconds")));
        table_figure(&table, human_seconds(reply_number(loop, "lag_seconds")));
        table_figure(&table, human_count(reply_number(loop, "turns")));
        show_error_count(&table, human_count(reply_number(loop, "tasks_refused")));
    }
    table_render(&table, page);
}

void show_stats(struct page *page, const json_t *stats) {
    show_identity(page, stats);
    page_end_line(page);
    show_totals(page, stats);
    page_end_line(page);
    show_listeners(page, stats);
    page_end_line(page);
    show_loops(page, stats);
    if (json_array_size(json_object_get(stats, "servers")) > 0) {
        page_end_line(page);
        show_servers(page, stats);
    }
}
