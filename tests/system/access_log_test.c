/* The access log, and the daemon's own log as JSON. */
#include "support/culvertctl.h"
#include "support/harness.h"

#define TIME "[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}\\.[0-9]{3}Z"

static const char *log_path(void) {
    return scratch_path("access.log");
}

static struct culvertd *start(const char *log_format, const char *listener_keys) {
    return culvertd_start("log: {format: %s, access: '%s'}\n"
                          "threads: {workers: 2}\n"
                          "listeners: {front: {listen: 0, %s}}",
                          log_format, log_path(), listener_keys);
}

static size_t count_lines(const char *path) {
    cleanup_free char *text = file_read(path);
    return count_occurrences(text, "\n");
}

static char *wait_for_lines(const char *path, size_t count) {
    eventually_or(count_lines(path) == count, "%s has not %zu lines:\n%s", path, count,
                  file_read(path));
    return file_read(path);
}

/* An array of the lines, which must all be JSON objects. */
static json_t *parse_lines(char *text) {
    json_t *records = json_array();
    for (char *line; (line = strsep(&text, "\n")) && text;) {
        json_t *record = json_loads(line, JSON_REJECT_DUPLICATES, NULL);
        if (!json_is_object(record))
            cr_assert_fail("not a JSON object: %s", line);
        json_array_append(records, record);
    }
    return records;
}

static json_t *wait_for_record(size_t number) {
    return json_array_get(parse_lines(wait_for_lines(log_path(), number)), number - 1);
}

/* Echoes five bytes and ends in order. Returns the client's address. */
static const char *visit(const char *address) {
    cleanup_close int fd = client_connect(address);
    const char *client = socket_local_address(fd);
    expect_echo(fd, "hello");
    half_close(fd);
    expect_eof(fd);
    return client;
}

/* The handshake fails, since nothing behind the proxy speaks TLS. */
static void say_hello(const struct culvertd *proxy, const char *server_name) {
    run("openssl s_client -connect %s -servername \"$(cat %s)\"", culvertd_address(proxy, "front"),
        file_write(scratch_path("name"), "%s", server_name));
}

SystemTest(access_log, a_json_record_has_every_field) {
    const struct server server = server_listen(LOOPBACK);
    struct culvertd *proxy =
        start("json", format("to: ['%s', '%s']", reserve_address(), server.address));
    const double started = now_seconds();
    const struct link link = link_open(culvertd_address(proxy, "front"), &server);
    payload_transfer(link.client, link.server, 1, 100);
    payload_transfer(link.server, link.client, 2, MIB);
    const long id = json_number_at(control_ok(proxy, "connections"), "connections.0.id");
    const char *source = socket_peer_address(link.server);
    pause_seconds(0.3);
    cr_assert_eq(count_lines(log_path()), 0);
    half_close(link.client);
    half_close(link.server);

    json_t *record = wait_for_record(1);
    expect_line(json_text_at(record, "time"), "^" TIME "$");
    cr_assert_eq(json_number_at(record, "id"), id);
    cr_assert_str_eq(json_text_at(record, "client"), socket_local_address(link.client));
    cr_assert_str_eq(json_text_at(record, "listener"), "front");
    cr_assert_str_eq(json_text_at(record, "server"), server.address);
    cr_assert_str_eq(json_text_at(record, "source"), source);
    cr_assert(json_is_null(json_at(record, "server_name")));
    cr_assert_eq(json_number_at(record, "bytes_in"), 100);
    cr_assert_eq(json_number_at(record, "bytes_out"), MIB);
    cr_assert_eq(json_number_at(record, "retries"), 1);
    cr_assert_str_eq(json_text_at(record, "reason"), "finished");
    expect_contains(json_text_at(record, "message"), " ");
    const double duration = json_real_value(json_at(record, "duration_seconds"));
    cr_assert(duration >= 0.3 && duration <= now_seconds() - started, "%g", duration);
    cr_assert(json_is_real(json_at(record, "connect_seconds")));
    cr_assert_leq(json_real_value(json_at(record, "connect_seconds")), duration - 0.29);
}

SystemTest(access_log, a_text_record_is_keys_and_values) {
    struct culvertd *daemon = start("text", "mode: echo");
    const char *client = visit(culvertd_address(daemon, "front"));
    expect_line(wait_for_lines(log_path(), 1),
                "^time=" TIME " id=[0-9]+ client=%s listener=front server=- source=- server_name=- "
                "connect_seconds=- duration_seconds=[0-9.]+ bytes_in=5 bytes_out=5 retries=0 "
                "reason=finished message=\"[a-z ]+\"$",
                client);
}

SystemTest(access_log, cuts_and_rejections_are_recorded_with_their_reasons) {
    const struct server server = server_listen(LOOPBACK);
    struct culvertd *proxy = start("json", format("to: '%s'", server.address));
    const char *front = culvertd_address(proxy, "front");
    size_t count = 0;
    for (const char *const *reason = STRINGS("client_reset", "server_reset", "killed"); *reason;
         reason++) {
        const struct link link = link_open(front, &server);
        expect_relayed(link);
        if (**reason == 'k')
            control_ok(proxy, "kill listener=front");
        else
            abort_connection(**reason == 'c' ? link.client : link.server);
        cr_assert_str_eq(json_text_at(wait_for_record(++count), "reason"), *reason);
    }
    control_ok(proxy, "drain %s", server.address);
    expect_turned_away(front);
    cr_assert_str_eq(json_text_at(wait_for_record(++count), "reason"), "no_server");
    control_ok(proxy, "block 127.0.0.1");
    expect_turned_away(front);
    cr_assert_str_eq(json_text_at(wait_for_record(++count), "reason"), "blocked");
}

SystemTest(access_log, a_hostile_server_name_stays_text_in_json) {
    struct culvertd *proxy = start("json", format("routes: {'*': '%s'}", reserve_address()));
    const char *name = "a\",\"reason\":\"forged\\";
    say_hello(proxy, name);
    cr_assert_str_eq(json_text_at(wait_for_record(1), "server_name"), name);
    cr_assert_str_eq(json_text_at(wait_for_record(1), "reason"), "connect_failed");
    say_hello(proxy, "a\n{}\033[2J\xff");
    cr_assert_str_eq(json_text_at(wait_for_record(2), "reason"), "bad_hello");
}

SystemTest(access_log, a_hostile_server_name_stays_one_value_in_text) {
    struct culvertd *proxy = start("text", format("routes: {'*': '%s'}", reserve_address()));
    say_hello(proxy, "a\"reason=forged");
    expect_contains(wait_for_lines(log_path(), 1), " server_name=\"a\\\"reason=forged\" ");
    say_hello(proxy, "a reason=forged\n\033[2J");
    cr_assert_not(has_line(wait_for_lines(log_path(), 2), " reason=forged|[^ -~]"));
}

SystemTest(access_log, sigusr1_reopens_it_after_a_rename) {
    struct culvertd *daemon = start("text", "mode: echo");
    const char *front = culvertd_address(daemon, "front"), *rotated = scratch_path("access.log.1");
    cr_assert_eq(rename(log_path(), rotated), 0);
    const char *before = visit(front);
    expect_contains(wait_for_lines(rotated, 1), before);

    culvertd_signal(daemon, SIGUSR1);
    eventually(access(log_path(), F_OK) == 0);
    const char *after = visit(front);
    expect_contains(wait_for_lines(log_path(), 1), after);
    cr_assert_eq(count_lines(rotated), 1);
}

SystemTest(access_log, a_failed_reopen_keeps_the_old_file) {
    struct culvertd *daemon = start("text", "mode: echo");
    const char *rotated = scratch_path("access.log.1");
    run_ok("mv %1$s %2$s && mkdir %1$s", log_path(), rotated);
    culvertd_signal(daemon, SIGUSR1);
    culvertd_expect_log(daemon, "Is a directory");
    const char *client = visit(culvertd_address(daemon, "front"));
    expect_contains(wait_for_lines(rotated, 1), client);
}

SystemTest(access_log, rotation_under_churn_loses_no_record) {
    struct culvertd *daemon = start("json", "mode: echo");
    struct traffic *traffic = traffic_start(culvertd_address(daemon, "front"), 0, 4);
    for (int round = 0; round < 10; round++) {
        cr_assert_eq(rename(log_path(), format("%s.%d", log_path(), round)), 0);
        culvertd_signal(daemon, SIGUSR1);
        eventually(access(log_path(), F_OK) == 0);
        traffic_expect_progress(traffic);
    }
    traffic_finish(traffic);
    const long accepted = stat_number(daemon, "totals.accepted");
    culvertd_stop(daemon);
    json_t *records = parse_lines(format("%s", run_ok("cat %s*", log_path())));
    cr_assert_eq((long)json_array_size(records), accepted);
}

SystemTest(access_log, an_earlier_file_is_added_to) {
    file_write(log_path(), "earlier\n");
    visit(culvertd_address(start("text", "mode: echo"), "front"));
    expect_line(wait_for_lines(log_path(), 2), "^earlier\ntime=");
}

SystemTest(access_log, on_standard_error_every_line_is_json) {
    struct culvertd *daemon = culvertd_start("log: {format: json, access: stderr, level: debug}\n"
                                             "listeners: {front: {listen: 0, mode: echo}}");
    const char *client = visit(culvertd_address(daemon, "front"));
    culvertd_rewrite(daemon, "\"a\\\"\\e[2J\\n\": 1\n");
    control_error(daemon, "reload");
    culvertd_stop(daemon);

    json_t *lines = parse_lines(culvertd_log(daemon));
    json_t *first = json_find(lines, "level", "info");
    expect_contains(json_text_at(first, "message"), "listening");
    expect_line(json_text_at(first, "time"), "^" TIME "$");
    cr_assert(json_find(lines, "client", client));
    expect_contains(culvertd_log(daemon), "[2J");
}
