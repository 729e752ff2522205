/* Every JSON field, access log key and metric of the last release is still there. The same
 * session runs on both builds, and the names in what they put out are compared. */
#include "release/released.h"
#include "support/harness.h"
#include "support/openings.h"
#include "support/visits.h"

/* `names` is a JSON object that serves as a set. */
static void add(json_t *names, const char *name) {
    json_object_set_new(names, name, json_null());
}

/* Adds each field's path, and unless it is null its type too. All items of an array share one. */
static void add_fields(json_t *names, const char *path, json_t *value) {
    add(names, path);
    if (json_is_number(value))
        add(names, format("%s (number)", path));
    if (json_is_string(value))
        add(names, format("%s (string)", path));
    if (json_is_boolean(value))
        add(names, format("%s (boolean)", path));
    const char *key;
    size_t index;
    json_t *child;
    json_object_foreach (value, key, child)
        add_fields(names, format("%s.%s", path, key), child);
    json_array_foreach (value, index, child)
        add_fields(names, format("%s[]", path), child);
}

static void add_reply(json_t *names, const struct culvertd *daemon, const char *request) {
    add_fields(names, request, control(daemon, "%s", request));
}

/* Adds each metric's type, and each series with its labels. */
static void add_metrics(json_t *names, const char *address) {
    char *lines = format("%s", run_ok("curl -fsS --noproxy '*' http://%s/metrics | sed -E '"
                                      "/^# HELP/d; /^#/b; s/ [^ ]+$//; "
                                      "s/(version|server)=\"[^\"]*\"/\\1/'",
                                      address));
    for (char *line; (line = strtok_r(lines, "\n", &lines));)
        add(names, line);
}

static void add_access_log(json_t *names, const char *path, bool is_json) {
    eventually(count_occurrences(file_read(path), "\n") >= 2);
    char *text = file_read(path);
    for (char *part; (part = strtok_r(text, is_json ? "\n" : " \n", &text));) {
        if (is_json)
            add_fields(names, "access log", json_loads(part, 0, NULL));
        else if (strchr(part, '='))
            add(names, format("access log %.*s=", (int)strcspn(part, "="), part));
    }
}

static json_t *names_from(const char *binary, bool logs_json) {
    const char *metrics = reserve_address();
    const char *log = scratch_path(format("access-%d.log", address_port(metrics)));
    const char *file =
        format("threads: {workers: 1}\nmetrics: '%s'\nlog: {format: %s, access: %s}\n"
               "listeners: {front: {listen: 0, routes: {api.test: main}}}\n"
               "pools: {main: {servers: ['db.test:%d'], check: {interval: 24h, timeout: 60s}}}\n",
               metrics, logs_json ? "json" : "text", log, address_port(named_server('a')));
    const struct culvertd *daemon = culvertd_start_with(
        &(struct culvertd_options){.binary = binary, .hosts = "127.0.0.1 db.test"}, "%s", file);
    const char *front = culvertd_address(daemon, "front");
    int clients[2];
    for (size_t i = 0; i < ARRAY_SIZE(clients); i++)
        expect_text(clients[i] = client_open_with(front, client_hello("api.test")), "a");
    hang_up(clients[0]);
    payload_send_until_blocked(clients[1], &(struct payload){.seed = 1});
    expect_connection(daemon, clients[1], "stalled", "both");

    json_t *names = json_object();
    culvertd_rewrite(daemon, "%smax_connections: 50", file);
    for (const char *const *request =
             STRINGS("reload --dry-run", "reload", "upgrade", "stats", "servers", "connections",
                     "block 192.0.2.1 --for 1h", "block 192.0.2.2", "blocks", "unblock 192.0.2.2",
                     "log-level info", "metrics", "help", "no-such-command");
         *request; request++)
        add_reply(names, daemon, *request);
    add_metrics(names, metrics);

    culvertd_rewrite(daemon, "no_such_key: 1");
    for (const char *const *request =
             STRINGS("reload", "upgrade", "stats", "drain db.test", "enable db.test",
                     "kill listener=front --dry-run", "kill listener=front");
         *request; request++)
        add_reply(names, daemon, *request);
    add_access_log(names, log, logs_json);
    return names;
}

static void expect_every_name(bool logs_json) {
    json_t *released = names_from(released_path("src/culvertd"), logs_json);
    for (const char *const *sample =
             STRINGS("stats.totals.closed.idle (number)", "upgrade.pause_seconds (number)",
                     "connections.connections[].stalled (string)", "reload.changes[] (string)",
                     "blocks.blocks[].expires_seconds (number)", "# TYPE culvert_pipes gauge",
                     logs_json ? "access log.server_name (string)" : "access log server_name=");
         *sample; sample++)
        cr_assert(json_object_get(released, *sample), "the session did not bring out %s", *sample);

    const json_t *present = names_from(CULVERTD, logs_json);
    const char *name;
    json_t *unused;
    json_object_foreach (released, name, unused)
        cr_expect(json_object_get(present, name), "gone since the release: %s", name);
}

SystemTest(release, its_names_remain_with_json_logs) {
    expect_every_name(true);
}

SystemTest(release, its_names_remain_with_text_logs) {
    expect_every_name(false);
}
