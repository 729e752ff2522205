#include "ctl/dashboard.h"

#include "ctl/show.h"

#define GRAPH_LEVELS 8
#define GRAPH_LABELS_WIDTH 20 /* a graph's name and figure, with their gaps */
#define LOAD_BAR_WIDTH 10
#define WORKER_WIDTH 38
#define WORKERS_PER_LINE_MAX 3
#define HEADING_MAX 48

struct graph {
    const char *name;
    size_t offset; /* of its value in a struct row */
    struct human (*format)(double);
};

static const struct graph graphs[] = {
    {"active", offsetof(struct row, active), human_count},
    {"new/s", offsetof(struct row, rates.opened), human_rate},
    {"in/s", offsetof(struct row, rates.in), human_bytes},
    {"rejected/s", offsetof(struct row, rates.rejected), human_rate},
    {"out/s", offsetof(struct row, rates.out), human_bytes},
    {"cut/s", offsetof(struct row, rates.cut), human_rate},
};

static double graph_value(const struct graph *graph, const struct row *row) {
    double value;
    memcpy(&value, (const char *)row + graph->offset, sizeof value);
    return value;
}

/* The newest sample is on the right. Only zero gets the lowest mark. */
static void add_sparkline(struct table *table, const struct graph *graph,
                          const struct activity *activity, size_t width) {
    static const char *const blocks[GRAPH_LEVELS] = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    static const char *const ascii[GRAPH_LEVELS] = {"_", ".", ":", "-", "=", "+", "*", "#"};
    const char *const *marks = locale_is_utf8() ? blocks : ascii;
    const size_t count = MIN(width, activity->history_count);
    double peak = 0;
    for (size_t i = 0; i < count; i++)
        peak = MAX(peak, graph_value(graph, &activity->history[i]));

    char text[HISTORY_LENGTH * sizeof "█"];
    struct buffer line = BUFFER_OVER(text);
    buffer_printf(&line, "%*s", (int)(width - count), "");
    for (size_t i = count; i-- > 0;) {
        const double value = graph_value(graph, &activity->history[i]);
        buffer_puts(&line, marks[value > 0 ? (int)(1.5 + value / peak * (GRAPH_LEVELS - 2)) : 0]);
    }
    table_styled(table, STYLE_GRAPH, buffer_text(&line));
}

static void render_graphs(struct page *page, const struct activity *activity) {
    static const struct column columns[] = {
        {NULL, COLUMN_WORD}, {NULL, COLUMN_WORD}, {NULL, COLUMN_WORD},
        {NULL, COLUMN_WORD}, {NULL, COLUMN_WORD}, {NULL, COLUMN_WORD},
    };
    cleanup_table struct table table = TABLE_OF(columns);
    const int width = MIN(MAX(page->width / 2 - GRAPH_LABELS_WIDTH, 1), HISTORY_LENGTH);
    for (const struct graph *graph = graphs; graph < graphs + ARRAY_SIZE(graphs); graph++) {
        table_text(&table, graph->name);
        add_sparkline(&table, graph, activity, (size_t)width);
        table_printf(&table, STYLE_STRONG, "%-6s",
                     graph->format(graph_value(graph, &activity->history[0])).text);
    }
    table_render(&table, page);
}

static void add_traffic(struct table *table, const struct row *row) {
    table_figure(table, human_bytes(row->rates.in));
    table_figure(table, human_bytes(row->rates.out));
}

static void add_listener(struct table *table, const struct row *row) {
    table_text(table, reply_text(row->item, "name"));
    table_figure(table, human_count(row->active));
    add_traffic(table, row);
    table_figure(table, human_rate(row->rates.opened));
    show_error_count(table, human_rate(row->rates.rejected));
    show_error_count(table, human_rate(row->rates.cut));
}

static void add_server(struct table *table, const struct row *row) {
    table_printf(table, STYLE_PLAIN, "%s/%s", reply_text(row->item, "pool"),
                 reply_text(row->item, "address"));
    table_figure(table, human_count(row->active));
    table_figure(table, human_rate(row->rates.opened));
    show_error_count(table, human_rate(row->rates.cut));
    show_server_state(table, row->item);
    table_text(table, reply_text(row->item, "last_check"));
}

static void add_worker(struct table *table, const struct row *row) {
    const double load = MIN(row->rates.busy, 1);
    const bool utf8 = locale_is_utf8();
    char text[LOAD_BAR_WIDTH * sizeof "█"];
    struct buffer bar = BUFFER_OVER(text);
    for (int i = 0; i < LOAD_BAR_WIDTH; i++)
        buffer_puts(&bar,
                    i + 0.5 <= load * LOAD_BAR_WIDTH ? (utf8 ? "█" : "#") : (utf8 ? "·" : "."));
    table_text(table, reply_text(row->item, "name"));
    table_figure(table, human_count(row->active));
    table_printf(table, load < 0.9 ? STYLE_GRAPH : STYLE_BAD, "%s %3.0f%%", text, 100 * load);
}

static void add_source(struct table *table, const struct row *row) {
    const char *client = reply_text(row->item, "client");
    /* Without brackets, as `block` takes it. */
    const int bracket = *client == '[';
    table_printf(table, STYLE_PLAIN, "%.*s", source_length(client) - 2 * bracket, client + bracket);
    table_figure(table, human_count(row->active));
    add_traffic(table, row);
}

static void add_connection(struct table *table, const struct row *row) {
    table_text(table, reply_text(row->item, "client"));
    show_id(table, row->item);
    add_traffic(table, row);
    table_figure(table, human_seconds(reply_number(row->item, "age_seconds")));
    table_text(table, reply_text(row->item, "listener"));
    show_stalled(table, row->item);
}

static const struct layout {
    void (*add)(struct table *, const struct row *);
    struct column columns[8]; /* ended by one with no heading */
} layouts[SECTION_COUNT] = {
    [SECTION_LISTENERS] = {add_listener,
                           {{"LISTENER", COLUMN_NAME},
                            {"ACTIVE", COLUMN_FIGURE},
                            {"  IN/s", COLUMN_FIGURE},
                            {" OUT/s", COLUMN_FIGURE},
                            {"NEW/s", COLUMN_FIGURE},
                            {"REJECTED/s", COLUMN_FIGURE},
                            {"CUT/s", COLUMN_FIGURE}}},
    [SECTION_SERVERS] = {add_server,
                         {{"SERVER", COLUMN_NAME},
                          {"ACTIVE", COLUMN_FIGURE},
                          {" NEW/s", COLUMN_FIGURE},
                          {"FAIL/s", COLUMN_FIGURE},
                          {"STATE", COLUMN_WORD},
                          {"LAST CHECK", COLUMN_NAME}}},
    [SECTION_WORKERS] =
        {add_worker, {{"WORKER", COLUMN_NAME}, {"ACTIVE", COLUMN_FIGURE}, {"LOAD", COLUMN_WORD}}},
    [SECTION_SOURCES] = {add_source,
                         {{"SOURCE", COLUMN_NAME},
                          {"ACTIVE", COLUMN_FIGURE},
                          {"  IN/s", COLUMN_FIGURE},
                          {" OUT/s", COLUMN_FIGURE}}},
    [SECTION_CONNECTIONS] = {add_connection,
                             {{"CONNECTION", COLUMN_NAME},
                              {"    ID", COLUMN_FIGURE},
                              {"  IN/s", COLUMN_FIGURE},
                              {" OUT/s", COLUMN_FIGURE},
                              {"  AGE", COLUMN_FIGURE},
                              {"LISTENER", COLUMN_NAME},
                              {"STALLED", COLUMN_WORD}}},
};

/* Workers stand side by side when there are many, so that a large machine's all show. */
static size_t rows_per_line(enum section section, size_t count, int width) {
    if (section != SECTION_WORKERS || count <= 2)
        return 1;
    return (size_t)MIN(MAX(width / WORKER_WIDTH, 1), WORKERS_PER_LINE_MAX);
}

/* Shows the highest-ranked rows. Listeners, servers and workers keep their order. */
static void render_section(struct page *page, enum section section, const struct rows *rows,
                           size_t lines) {
    const struct layout *layout = &layouts[section];
    const size_t across = rows_per_line(section, rows->count, page->width);
    struct column columns[TABLE_COLUMNS_MAX] = {0};
    cleanup_table struct table table = {.columns = columns};
    for (size_t i = 0; i < across; i++)
        for (const struct column *column = layout->columns; column->heading; column++)
            columns[table.column_count++] = *column;

    cleanup_rows struct rows shown = rows_first(rows, lines * across);
    page->text.failed |= !shown.at;
    if (section < SECTION_SOURCES)
        rows_sort(&shown, rows_compare_indexes);
    char heading[HEADING_MAX];
    if (shown.count < rows->count) {
        snprintf(heading, sizeof heading, "%s (%zu of %zu)", layout->columns[0].heading,
                 shown.count, rows->count);
        columns[0].heading = heading;
    }
    /* The sections' figures line up unless a name is long. */
    if (across == 1)
        table.first_width_min = MIN(page->width / 3, HEADING_MAX);
    for (size_t i = 0; i < shown.count; i++)
        layout->add(&table, &shown.at[i]);
    table_render(&table, page);
}

static void render_problem(struct page *page, const char *problem) {
    static const struct column columns[] = {{NULL, COLUMN_NAME}};
    cleanup_table struct table table = TABLE_OF(columns);
    while (*problem) {
        const size_t length = strcspn(problem, "\n");
        table_printf(&table, STYLE_BAD, "%.*s", (int)length, problem);
        problem += length + (problem[length] == '\n');
    }
    page->clip = false;
    table_render(&table, page);
    page->clip = true;
}

void dashboard_render(struct page *page, int height, const struct activity *activity,
                      const char *socket_path, const char *problem) {
    const json_t *stats = activity->stats;
    if (stats)
        show_identity(page, stats);
    else
        page_put(page, STYLE_STRONG, "culvertd");
    if (json_is_false(json_object_get(json_object_get(stats, "last_reload"), "ok")))
        page_put(page, STYLE_BAD, ", last reload failed");
    buffer_puts(&page->text, "   q quits   ");
    page_put(page, STYLE_PLAIN, socket_path);
    page_end_line(page);
    render_problem(page, problem);
    if (!stats)
        return;
    render_graphs(page, activity);

    /* The spare lines go round-robin to the sections that have more rows. */
    int spare = height;
    for (const char *text = buffer_text(&page->text); *text; text++)
        spare -= *text == '\n';
    size_t lines[SECTION_COUNT] = {0};
    for (int before = spare + 1; spare < before;) {
        before = spare;
        for (enum section section = 0; section < SECTION_COUNT; section++) {
            const size_t count = activity->sections[section].count;
            const int cost = lines[section] == 0 ? 2 : 1; /* the first brings a heading */
            if (cost <= spare &&
                lines[section] * rows_per_line(section, count, page->width) < count) {
                lines[section]++;
                spare -= cost;
            }
        }
    }
    for (enum section section = 0; section < SECTION_COUNT; section++)
        if (lines[section] > 0)
            render_section(page, section, &activity->sections[section], lines[section]);
}
