/* `trace`, on the control socket and through culvertctl. */
#include "support/culvertctl.h"
#include "support/harness.h"
#include "support/scene.h"
#include "support/tls_proxied.h"
#include "support/upgrades.h"
#include "support/visits.h"

static json_t *next_event(int trace) {
    const char *line = receive_line(trace);
    json_t *event = json_loads(line, 0, NULL);
    cr_assert(json_at(event, "event"), "not an event: %s", line);
    return event;
}

/* As "read client 5": its name, then the fields that tell it from others of that name. */
static const char *summary_of(json_t *event) {
    const char *summary = json_text_at(event, "event");
    for (const char *const *key = STRINGS("side", "reason"); *key; key++)
        if (json_at(event, *key))
            summary = format("%s %s", summary, json_text_at(event, *key));
    return json_at(event, "bytes") ? format("%s %ld", summary, json_number_at(event, "bytes"))
                                   : summary;
}

static json_t *expect_event(int trace, const char *summary) {
    json_t *event = next_event(trace);
    cr_assert_str_eq(summary_of(event), summary, "got %s, not %s", summary_of(event), summary);
    return event;
}

static json_t *skip_to_event(int trace, const char *summary) {
    json_t *event;
    while (strcmp(summary_of(event = next_event(trace)), summary) != 0)
        json_decref(event);
    return event;
}

static int trace_start(const struct culvertd *daemon, const char *filters) {
    const int trace = control_send(daemon, format("trace %s", filters));
    expect_event(trace, "started");
    return trace;
}

static void pass(int from, int to, const char *text) {
    send_text(from, text);
    expect_text(to, text);
}

DataPathTest(trace, follows_a_new_connection_from_accept_to_close) {
    const struct server server = server_listen(LOOPBACK);
    const char *closed = reserve_address();
    const struct culvertd *daemon =
        culvertd_start("listeners: {front: {listen: 0, to: ['%s', '%s']}}", closed, server.address);
    const int trace = trace_start(daemon, "listener=front");
    const struct link link = link_open(culvertd_address(daemon, "front"), &server);
    json_t *event = expect_event(trace, "accepted");
    cr_assert_str_eq(json_text_at(event, "client"), socket_local_address(link.client));
    expect_event(trace, "connecting");
    event = expect_event(trace, "connect_failed");
    cr_assert_str_eq(json_text_at(event, "server"), closed);
    cr_assert_str_eq(json_text_at(event, "cause"), "Connection refused");
    cr_assert_eq(json_number_at(expect_event(trace, "connecting"), "retries"), 1);
    cr_assert_str_eq(json_text_at(expect_event(trace, "connected"), "source"),
                     socket_peer_address(link.server));

    pass(link.client, link.server, "query");
    half_close(link.client);
    expect_eof(link.server);
    pass(link.server, link.client, "row");
    half_close(link.server);
    for (const char *const *summary =
             STRINGS("read client 5", "write server 5", "half_closed client", "read server 3",
                     "write client 3", "half_closed server");
         *summary; summary++)
        expect_event(trace, *summary);
    cr_assert_eq(json_number_at(expect_event(trace, "closed finished"), "bytes_out"), 3);
}

RelayTest(trace, follows_only_the_present_connection_that_matches_through_a_stall) {
    const struct proxied proxy = proxied_start("", "");
    const struct link other = proxied_link(&proxy), link = proxied_link(&proxy);
    expect_relayed(link);
    const int trace =
        trace_start(proxy.daemon, format("source=%s", socket_peer_address(link.server)));
    cr_assert_str_eq(json_text_at(expect_event(trace, "following"), "client"),
                     socket_local_address(link.client));
    if (proxy.offload)
        expect_event(trace, "offloaded");
    expect_relayed(other);
    pass(link.client, link.server, "a query");
    expect_event(trace, "read client 7");

    const size_t sent = payload_send_until_blocked(link.server, &(struct payload){.seed = 1});
    skip_to_event(trace, "stalled client");
    payload_expect(link.client, &(struct payload){.seed = 1}, sent);
    skip_to_event(trace, "resumed client");
    abort_connection(link.server);
    skip_to_event(trace, "closed server_reset");
}

SystemTest(trace, picks_up_a_connection_when_it_comes_to_match) {
    const struct proxied proxy = proxied_start("", "");
    const struct link link = proxied_link(&proxy);
    pass(link.server, link.client, "greeting");
    const int trace = trace_start(proxy.daemon, "waiting_for=server");
    pass(link.client, link.server, "query");
    cr_assert_str_eq(json_text_at(expect_event(trace, "following"), "waiting_for"), "server");
    pass(link.server, link.client, "row");
    expect_event(trace, "read server 3");
}

SystemTest(trace, tells_of_headers_routes_queues_and_rejections) {
    const struct server server = server_listen(LOOPBACK);
    const struct culvertd *daemon = culvertd_start(
        "listeners: {front: {listen: 0, protocol: http, accept_proxy: 127.0.0.1, deny: 192.0.2.9, "
        "routes: {a.test: web}, timeouts: {queue: 1m}}}\n"
        "pools: {web: {servers: [{address: '%s', drain: true}]}}",
        server.address);
    const char *front = culvertd_address(daemon, "front");
    const int trace = trace_start(daemon, "client=192.0.2.0/24");
    send_text(client_connect(front), "PROXY TCP4 192.0.2.9 192.0.2.2 9 80\r\n");
    skip_to_event(trace, "proxy_header");
    expect_event(trace, "rejected denied");

    send_text(client_connect(front),
              "PROXY TCP4 192.0.2.1 192.0.2.2 7 80\r\nGET / HTTP/1.1\r\nHost: a.test\r\n\r\n");
    expect_event(trace, "following");
    cr_assert_str_eq(json_text_at(expect_event(trace, "proxy_header"), "client"), "192.0.2.1:7");
    cr_assert_str_eq(json_text_at(expect_event(trace, "routed"), "server_name"), "a.test");
    cr_assert_str_eq(json_text_at(expect_event(trace, "queued"), "pool"), "web");
    control_ok(daemon, "enable %s", server.address);
    expect_event(trace, "connecting");
}

SystemTest(trace, counts_only_payload_where_tls_is_ended) {
    const struct tls_proxied proxy = tls_proxied_start(TLS_BOTH);
    const int trace = trace_start(proxy.daemon, "");
    const struct tls_link link = tls_proxied_link(&proxy, TLS13_AES128);
    cr_assert(json_at(skip_to_event(trace, "tls"), "tls_version"));
    cr_assert(json_at(skip_to_event(trace, "connected"), "server_tls_version"));
    expect_connection(proxy.daemon, link.sockets.client, "waiting_for", "client");
    tls_send_text(link.client, "query");
    expect_event(trace, "read client 5");
    expect_event(trace, "write server 5");
    upgrade(proxy.daemon);
    expect_event(trace, "ended upgrade");
    expect_eof(trace);
    expect_connection(proxy.daemon, link.sockets.client, "waiting_for", "server");
}

SystemTest(trace, a_reader_that_stops_loses_events_and_is_told_how_many) {
    const long exchanges = 12000; /* their lines would take 2.5 MB */
    const struct scene scene = scene_start("");
    const int fd = scene_echo_from(&scene, "127.0.0.2");
    const int trace = trace_start(scene.daemon, "");
    expect_event(trace, "following");
    for (long i = 0; i < exchanges; i++)
        expect_echo(fd, "x");

    FILE *lines = fdopen(dup(trace), "r");
    long shown = 0, dropped = 0;
    for (char line[256]; shown + dropped < 2 * exchanges;) {
        cr_assert(fgets(line, sizeof line, lines), "%ld shown, %ld dropped", shown, dropped);
        const char *count = strstr(line, "\"dropped\",\"count\":");
        dropped += count ? atol(strchr(count, ':') + 1) : 0;
        shown += !count;
    }
    fclose(lines);
    cr_assert_eq(shown + dropped, 2 * exchanges);
    cr_assert_gt(dropped, 0);
    expect_echo(fd, "again");
    expect_event(trace, "read client 5");
}

SystemTest(trace, there_is_a_limit_and_a_reader_that_leaves_makes_room) {
    const struct scene scene = scene_start("");
    const int fd = scene_echo_from(&scene, "127.0.0.2");
    int traces[8];
    for (size_t i = 0; i < ARRAY_SIZE(traces); i++)
        expect_event(traces[i] = trace_start(scene.daemon, ""), "following");
    const struct outcome refused = culvertctl(scene.daemon, "trace");
    cr_assert_eq(refused.status, 1);
    expect_contains(refused.errors, "8 traces are under way");
    close(traces[0]);
    eventually(strstr(receive_line(control_send(scene.daemon, "trace")), "started"));
    expect_echo(fd, "x");
    expect_event(traces[1], "read client 1");
}

static struct process *culvertctl_trace(const struct culvertd *daemon, const char *words) {
    struct process *process = process_start("%s trace %s", culvertctl_command(daemon), words);
    eventually(*file_read(process->output_path));
    return process;
}

static const char *expect_clean_end(struct process *process) {
    const struct outcome outcome = process_wait(process);
    cr_assert_eq(outcome.status, 0, "%s", outcome.errors);
    cr_assert_str_eq(outcome.errors, "");
    return outcome.output;
}

SystemTest(trace, culvertctl_ends_on_an_interrupt_an_upgrade_and_a_stop) {
    const struct scene scene = scene_start("");
    struct process *human = culvertctl_trace(scene.daemon, "listener=echo");
    struct process *json = culvertctl_trace(scene.daemon, "--json");
    const int fd = scene_echo_from(&scene, "127.0.0.2");
    expect_echo(fd, "top secret");
    eventually(has_line(file_read(human->output_path),
                        "^[0-9:.]{12}Z #1 \\+[0-9.]+s write side=client bytes=10$"));
    process_signal(human, SIGINT);
    cr_assert_null(strstr(expect_clean_end(human), "secret"));

    human = culvertctl_trace(scene.daemon, "");
    upgrade(scene.daemon);
    expect_line(expect_clean_end(human), "culvertd is upgrading$");
    expect_line(expect_clean_end(json), "^\\{.*\"event\":\"ended\",\"reason\":\"upgrade\"\\}$");

    human = culvertctl_trace(scene.daemon, "");
    eventually(strstr(file_read(human->output_path), "following"));
    close(fd);
    culvertd_stop(scene.daemon);
    expect_line(expect_clean_end(human), "closed reason=finished .*\n.*culvertd has stopped$");
}

SystemTest(trace, culvertctl_shows_any_name_as_text_and_notices_a_cut) {
    const struct server server = server_listen(unix_address("mock.sock"));
    struct process *process = process_start(CULVERTCTL " -s %s trace", server.address);
    const int fd = server_accept(&server);
    expect_text(fd, "trace\n");
    send_text(fd, "{\"event\":\"tls\",\"client_subject\":\"CN=a b\\u001b[2J\\n\"}\n");
    close(fd);
    const struct outcome outcome = process_wait(process);
    expect_contains(outcome.output, " tls client_subject=\"CN=a b\\x1b[2J\\");
    cr_assert_eq(count_occurrences(outcome.output, "\n"), 1);
    cr_assert_eq(outcome.status, 1);
    expect_contains(outcome.errors, "cut short");
}
