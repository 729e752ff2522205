/* `why`: the sentence, then the evidence. */
#include "ctl/reply.h"
#include "ctl/show.h"

/* The most rows of servers or clients. Those in trouble come first. */
#define ROWS_MAX 10

static bool is_healthy(const json_t *item) {
    return reply_has(item, "verdict", "healthy");
}

static void add_verdict(struct table *table, const json_t *item) {
    table_styled(table, is_healthy(item) ? STYLE_GOOD : STYLE_BAD, reply_text(item, "verdict"));
}

static void add_time(struct table *table, const json_t *item, const char *key) {
    if (json_is_number(json_object_get(item, key)))
        table_figure(table, human_seconds(reply_number(item, key)));
    else
        table_text(table, "-");
}

static void add_leg(struct table *table, const json_t *leg) {
    const double segments = reply_number(leg, "segments");
    const double resent = reply_number(leg, "retransmissions");
    add_time(table, leg, "round_trip_seconds");
    if (segments > 0)
        table_printf(table, STYLE_PLAIN, "%.1f%%", 100 * MIN(resent / segments, 1));
    else
        table_text(table, "-");
    show_error_count(table,
                     human_count(reply_number(leg, "stalled") + reply_number(leg, "timing_out")));
}

static void put_table(struct page *page, struct table *table, size_t total, const char *items) {
    page_end_line(page);
    table_render(table, page);
    if (total > ROWS_MAX)
        buffer_printf(&page->text, "and %zu more %s\n", total - ROWS_MAX, items);
}

static void show_server_evidence(struct page *page, const json_t *reply) {
    static const struct column columns[] = {
        {"POOL", COLUMN_NAME},      {"SERVER", COLUMN_NAME},    {"VERDICT", COLUMN_WORD},
        {"REPLIES", COLUMN_FIGURE}, {"REPLY", COLUMN_FIGURE},   {"USUAL", COLUMN_FIGURE},
        {"NETWORK", COLUMN_FIGURE}, {"OVERDUE", COLUMN_FIGURE}, {"RTT", COLUMN_FIGURE},
        {"RESENT", COLUMN_FIGURE},  {"STUCK", COLUMN_FIGURE},
    };
    cleanup_table struct table table = TABLE_OF(columns);
    cleanup_rows struct rows rows = rows_of(json_object_get(reply, "servers"));
    page->text.failed |= !rows.at;
    for (size_t i = 0; rows.at && i < rows.count; i++) {
        const json_t *server = rows.at[i].item;
        const double time = reply_number(server, "reply_seconds");
        const bool is_down = reply_has(server, "verdict", "no_server");
        rows.at[i].rank = (is_healthy(server) ? 0 : is_down ? 1 : 2) + time / (1 + time);
    }
    rows_sort(&rows, rows_compare_ranks);
    for (size_t i = 0; rows.at && i < MIN(rows.count, ROWS_MAX); i++) {
        const json_t *server = rows.at[i].item;
        table_text(&table, reply_text(server, "pool"));
        table_text(&table, reply_text(server, "address"));
        const bool is_drained =
            reply_has(server, "state", "drained") || reply_has(server, "state", "draining");
        if (reply_has(server, "verdict", "no_server") || (is_drained && is_healthy(server)))
            show_server_state(&table, server);
        else
            add_verdict(&table, server);
        table_figure(&table, human_count(reply_number(server, "replies")));
        add_time(&table, server, "reply_seconds");
        add_time(&table, server, "usual_seconds");
        add_time(&table, server, "network_seconds");
        show_error_count(&table, human_count(reply_number(server, "overdue")));
        add_leg(&table, server);
    }
    if (rows.count > 0)
        put_table(page, &table, rows.count, "servers");
}

static void show_client_evidence(struct page *page, const json_t *reply) {
    static const struct column columns[] = {{"CLIENT", COLUMN_NAME},
                                            {"VERDICT", COLUMN_WORD},
                                            {"RTT", COLUMN_FIGURE},
                                            {"RESENT", COLUMN_FIGURE},
                                            {"STUCK", COLUMN_FIGURE}};
    cleanup_table struct table table = TABLE_OF(columns);
    const json_t *clients = json_object_get(reply, "clients");
    const json_t *all = json_object_get(reply, "all_clients");
    table_text(&table, "all");
    table_text(&table, "-");
    add_leg(&table, all);
    for (size_t i = 0; i < MIN(json_array_size(clients), ROWS_MAX); i++) {
        const json_t *client = json_array_get(clients, i);
        table_text(&table, reply_text(client, "client"));
        add_verdict(&table, client);
        add_leg(&table, client);
    }
    put_table(page, &table, (size_t)reply_number(all, "troubled"), "clients in trouble");
}

static void show_pool_evidence(struct page *page, const json_t *reply) {
    static const struct column columns[] = {{"POOL", COLUMN_NAME},
                                            {"SERVERS UP", COLUMN_FIGURE},
                                            {"QUEUED", COLUMN_FIGURE},
                                            {"LONGEST WAIT", COLUMN_FIGURE},
                                            {"REFUSED", COLUMN_FIGURE}};
    cleanup_table struct table table = TABLE_OF(columns);
    const json_t *pools = json_object_get(reply, "pools");
    for (size_t i = 0; i < MIN(json_array_size(pools), ROWS_MAX); i++) {
        const json_t *pool = json_array_get(pools, i);
        table_text(&table, reply_text(pool, "pool"));
        table_figure(&table, human_count(reply_number(pool, "servers_up")));
        show_error_count(&table, human_count(reply_number(pool, "queued")));
        add_time(&table, pool, "queued_seconds");
        show_error_count(&table, human_count(reply_number(pool, "refused")));
    }
    if (json_array_size(pools) > 0)
        put_table(page, &table, json_array_size(pools), "pools");
}

static void show_worker_evidence(struct page *page, const json_t *reply) {
    double cpu = 0, lag = 0;
    size_t i;
    const json_t *worker;
    json_array_foreach (json_object_get(reply, "workers"), i, worker) {
        cpu = MAX(cpu, reply_number(worker, "cpu_percent"));
        lag = MAX(lag, reply_number(worker, "lag_seconds"));
    }
    buffer_printf(&page->text,
                  "\nActive connections in the last %.0f seconds: %s. Workers: at most %.0f%% CPU "
                  "and %s lag.\n",
                  reply_number(reply, "window_seconds"),
                  human_count(reply_number(reply, "active")).text, cpu, human_seconds(lag).text);
}

void show_why(struct page *page, const json_t *reply) {
    page_put(page, is_healthy(reply) ? STYLE_STRONG : STYLE_BAD, reply_text(reply, "summary"));
    page_end_line(page);
    size_t i;
    const json_t *note;
    json_array_foreach (json_object_get(reply, "notes"), i, note)
        page_put_lines(page, json_string_value(note) ?: "-");
    if (!reply_flag(reply, "certain") &&
        reply_number(reply, "active") <= reply_number(reply, "offloaded"))
        return;
    show_pool_evidence(page, reply);
    show_server_evidence(page, reply);
    show_client_evidence(page, reply);
    show_worker_evidence(page, reply);
}
