#include "ctl/show.h"

#include "ctl/reply.h"

static const char *plural(double count) {
    return count == 1 ? "" : "s";
}

void show_error_count(struct table *table, struct human count) {
    table_styled(table, strcmp(count.text, "0") == 0 ? STYLE_PLAIN : STYLE_WARNING, count.text);
}

void show_id(struct table *table, const json_t *connection) {
    char id[24];
    snprintf(id, sizeof id, "%" JSON_INTEGER_FORMAT,
             json_integer_value(json_object_get(connection, "id")));
    table_text(table, id);
}

void show_stalled(struct table *table, const json_t *connection) {
    const char *side = reply_text(connection, "stalled");
    table_styled(table, *side == '-' ? STYLE_PLAIN : STYLE_WARNING, side);
}

static void show_connection_table(struct page *page, const json_t *reply) {
    static const struct column columns[] = {
        {"ID", COLUMN_FIGURE},    {"LISTENER", COLUMN_NAME},    {"CLIENT", COLUMN_NAME},
        {"SERVER", COLUMN_NAME},  {"STATE", COLUMN_WORD},       {"AGE", COLUMN_FIGURE},
        {"IDLE", COLUMN_FIGURE},  {"IN", COLUMN_FIGURE},        {"OUT", COLUMN_FIGURE},
        {"STALLED", COLUMN_WORD}, {"WAITING_FOR", COLUMN_WORD}, {"SOURCE", COLUMN_NAME},
    };
    const bool is_wide = page->width > PAGE_WIDTH;
    cleanup_table struct table table = TABLE_OF(columns);
    table.column_count -= is_wide ? 0 : 2;
    cleanup_rows struct rows rows = rows_by_id(json_object_get(reply, "connections"));
    page->text.failed |= !rows.at;
    for (size_t i = 0; rows.at && i < rows.count; i++) {
        const json_t *connection = rows.at[i].item;
        show_id(&table, connection);
        table_text(&table, reply_text(connection, "listener"));
        table_text(&table, reply_text(connection, "client"));
        table_text(&table, reply_text(connection, "server"));
        const char *state = reply_text(connection, "state");
        const bool is_offloaded = reply_flag(connection, "offloaded") && strcmp(state, "open") == 0;
        table_text(&table, is_offloaded ? "offloaded" : state);
        table_figure(&table, human_seconds(reply_number(connection, "age_seconds")));
        table_figure(&table, human_seconds(reply_number(connection, "idle_seconds")));
        table_figure(&table, human_bytes(reply_number(connection, "bytes_in")));
        table_figure(&table, human_bytes(reply_number(connection, "bytes_out")));
        show_stalled(&table, connection);
        if (is_wide) {
            table_text(&table, reply_text(connection, "waiting_for"));
            table_text(&table, reply_text(connection, "source"));
        }
    }
    if (rows.count > 0)
        table_render(&table, page);
}

static void show_connections(struct page *page, const json_t *reply) {
    if (json_array_size(json_object_get(reply, "connections")) == 0)
        page_put_lines(page, "no connections");
    show_connection_table(page, reply);
}

static void show_kill(struct page *page, const json_t *reply) {
    const bool dry_run = reply_flag(reply, "dry_run");
    const double count = dry_run ? (double)json_array_size(json_object_get(reply, "connections"))
                                 : reply_number(reply, "killed");
    show_connection_table(page, reply);
    buffer_printf(&page->text, "%s %.0f connection%s\n", dry_run ? "would kill" : "killed", count,
                  plural(count));
}

void show_server_state(struct table *table, const json_t *server) {
    const enum style style = reply_has(server, "state", "up")     ? STYLE_GOOD
                             : reply_has(server, "state", "down") ? STYLE_BAD
                                                                  : STYLE_WARNING;
    table_styled(table, style, reply_text(server, "state"));
}

/* What sets a server apart, and then how its last check went. */
static void add_server_notes(struct table *table, const json_t *server) {
    cleanup_buffer struct buffer notes = {0};
    const char *name = reply_text(server, "name");
    if (*name != '-' && !reply_has(server, "address", name))
        buffer_printf(&notes, ", %s", name);
    if (!reply_has(server, "role", "-"))
        buffer_printf(&notes, ", %s", reply_text(server, "role"));
    if (reply_flag(server, "also_passing"))
        buffer_puts(&notes, ", also passes its check");
    if (reply_number(server, "weight") > 1)
        buffer_printf(&notes, ", weight %.0f", reply_number(server, "weight"));
    if (reply_flag(server, "backup"))
        buffer_puts(&notes, ", backup");
    if (reply_flag(server, "removed"))
        buffer_puts(&notes, ", removed");
    if (!reply_has(server, "last_check", "-"))
        buffer_printf(&notes, ", check: %s", reply_text(server, "last_check"));
    table->cells.failed |= notes.failed;
    table_text(table, notes.length > 0 ? notes.data + strlen(", ") : "-");
}

void show_servers(struct page *page, const json_t *reply) {
    static const struct column columns[] = {
        {"POOL", COLUMN_NAME},     {"SERVER", COLUMN_NAME},   {"STATE", COLUMN_WORD},
        {"FOR", COLUMN_FIGURE},    {"ACTIVE", COLUMN_FIGURE}, {"TOTAL", COLUMN_FIGURE},
        {"FAILED", COLUMN_FIGURE}, {"NOTES", COLUMN_NAME},
    };
    cleanup_table struct table table = TABLE_OF(columns);
    size_t i;
    const json_t *server;
    json_array_foreach (json_object_get(reply, "servers"), i, server) {
        const double active = reply_number(server, "active");
        const double limit = reply_number(server, "max_connections");
        table_text(&table, reply_text(server, "pool"));
        table_text(&table, reply_text(server, "address"));
        show_server_state(&table, server);
        table_figure(&table, human_seconds(reply_number(server, "state_seconds")));
        if (limit > 0)
            table_printf(&table, active < limit ? STYLE_PLAIN : STYLE_WARNING, "%s/%s",
                         human_count(active).text, human_count(limit).text);
        else
            table_figure(&table, human_count(active));
        table_figure(&table, human_count(reply_number(server, "connections")));
        show_error_count(&table, human_count(reply_number(server, "failures")));
        add_server_notes(&table, server);
    }
    if (i == 0)
        page_put_lines(page, "no servers");
    else
        table_render(&table, page);
}

static void show_ready(struct page *page, const json_t *reply) {
    const bool is_ready = reply_flag(reply, "ready");
    buffer_puts(&page->text, is_ready ? "" : "not ready: ");
    page_put_lines(page, is_ready ? "ready" : reply_text(reply, "reason"));
}

static void show_blocks(struct page *page, const json_t *reply) {
    static const struct column columns[] = {{"BLOCKED", COLUMN_NAME}, {"EXPIRES", COLUMN_WORD}};
    cleanup_table struct table table = TABLE_OF(columns);
    size_t i;
    const json_t *block;
    json_array_foreach (json_object_get(reply, "blocks"), i, block) {
        const json_t *expiry = json_object_get(block, "expires_seconds");
        table_text(&table, reply_text(block, "source"));
        if (json_is_number(expiry))
            table_printf(&table, STYLE_PLAIN, "in %s",
                         human_seconds(json_number_value(expiry)).text);
        else
            table_text(&table, "never");
    }
    const double others = reply_number(reply, "total") - (double)i;
    if (i > 0)
        table_render(&table, page);
    if (others > 0)
        page_put_lines(page, "there are other blocks; `culvertctl blocks` lists them");
    else if (i == 0)
        page_put_lines(page, "no blocks");
}

static void show_reload(struct page *page, const json_t *reply) {
    const json_t *changes = json_object_get(reply, "changes");
    const bool changed = json_array_size(changes) > 0;
    if (reply_flag(reply, "dry_run"))
        page_put_lines(page, changed ? "a reload would change:" : "a reload would change nothing");
    else
        page_put_lines(page, changed ? "reloaded:" : "reloaded; nothing changed");
    size_t i;
    const json_t *change;
    json_array_foreach (changes, i, change) {
        page_pad(page, 2);
        page_put(page, STYLE_PLAIN, json_string_value(change) ?: "-");
        page_end_line(page);
    }
}

static void show_upgrade(struct page *page, const json_t *reply) {
    const double count = reply_number(reply, "connections");
    buffer_puts(&page->text, "upgraded from ");
    page_put(page, STYLE_PLAIN, reply_text(reply, "old_version"));
    buffer_puts(&page->text, " to ");
    page_put(page, STYLE_PLAIN, reply_text(reply, "new_version"));
    buffer_printf(&page->text, ": %.0f connection%s carried over, paused for %s\n", count,
                  plural(count), human_seconds(reply_number(reply, "pause_seconds")).text);
}

static void show_log_level(struct page *page, const json_t *reply) {
    buffer_puts(&page->text, "the log level is ");
    page_put_lines(page, reply_text(reply, "level"));
}

static void show_metrics(struct page *page, const json_t *reply) {
    page_put_lines(page, reply_text(reply, "metrics"));
}

/* JSON lets some control characters stand as they are, so all but ASCII goes out as escapes. */
void show_json(struct page *page, const json_t *reply) {
    cleanup_free char *text =
        json_dumps(reply, JSON_COMPACT | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15));
    page->text.failed |= !text;
    for (const char *at = text ?: ""; *at;) {
        const size_t length = strcspn(at, "\x7f");
        buffer_append(&page->text, at, length);
        buffer_puts(&page->text, at[length] ? "\\u007f" : "");
        at += length + (at[length] != '\0');
    }
    page_end_line(page);
}

void show_commands(struct page *page) {
    static const struct column columns[] = {{NULL, COLUMN_WORD}, {NULL, COLUMN_NAME}};
    cleanup_table struct table table = TABLE_OF(columns);
    for (const struct command_info *info = command_table; info < command_table + COMMAND_COUNT;
         info++) {
        table_printf(&table, STYLE_PLAIN, "  %s %s", info->name, info->arguments);
        table_text(&table, info->summary);
    }
    table_render(&table, page);
}

void show_reply(struct page *page, enum command command, const json_t *reply) {
    static void (*const views[COMMAND_COUNT])(struct page *, const json_t *) = {
        [COMMAND_STATS] = show_stats,
        [COMMAND_CONNECTIONS] = show_connections,
        [COMMAND_WHY] = show_why,
        [COMMAND_KILL] = show_kill,
        [COMMAND_SERVERS] = show_servers,
        [COMMAND_DRAIN] = show_servers,
        [COMMAND_ENABLE] = show_servers,
        [COMMAND_BLOCK] = show_blocks,
        [COMMAND_UNBLOCK] = show_blocks,
        [COMMAND_BLOCKS] = show_blocks,
        [COMMAND_RELOAD] = show_reload,
        [COMMAND_UPGRADE] = show_upgrade,
        [COMMAND_LOG_LEVEL] = show_log_level,
        [COMMAND_METRICS] = show_metrics,
        [COMMAND_READY] = show_ready,
    };
    views[command](page, reply);
}
