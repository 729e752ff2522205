/* Sessions and handshakes in an upgrade, and where their keys must not be found. */
#include <fcntl.h>
#include <openssl/ssl.h>
#include <signal.h>

#include "support/harness.h"
#include "support/takeover.h"
#include "support/tls_proxied.h"
#include "support/upgrades.h"

/* The sender's socket can be full before the daemon has read from it, so one filling may not do. */
static bool backs_up(const struct culvertd *daemon, struct tls_stream *sender,
                     struct payload *sent) {
    while (tls_stream_flush(sender, 0) == 0)
        tls_stream_seal(sender, sent, 64 * KIB);
    return stat_number(daemon, "buffers.bytes_held") > 0;
}

SystemTest(tls_upgrade, sessions_go_on_in_mid_record_and_with_output_waiting) {
    const struct tls_proxied proxy = tls_proxied_start(TLS_BOTH);
    struct tls_link links[TLS_SUITES];
    for (enum tls_suite suite = 0; suite < TLS_SUITES; suite++) {
        const struct tls_link link = links[suite] = tls_proxied_link(&proxy, suite);
        tls_seal_text(link.client, "one");
        tls_stream_seal_key_update(link.client, true);
        tls_seal_text(link.client, "two");
        tls_send_queued(link.client, 1 + 3 * suite);
        tls_expect_text(link.server, "one");
    }
    struct payload sent = {.seed = 1}, received = sent;
    eventually(backs_up(proxy.daemon, links[0].server, &sent));

    cr_assert_eq(json_number_at(upgrade(proxy.daemon), "connections"), TLS_SUITES);
    while (received.offset < sent.offset) {
        tls_stream_flush(links[0].server, 0);
        tls_stream_expect(links[0].client, &received, 16 * KIB);
    }
    for (enum tls_suite suite = 0; suite < TLS_SUITES; suite++) {
        tls_send_queued(links[suite].client, 0);
        tls_expect_text(links[suite].server, "two");
        tls_send_text(links[suite].server, "back");
        tls_expect_text(links[suite].client, "back");
    }
    expect_stat(proxy.daemon, "totals.bytes_out", sent.offset + TLS_SUITES * strlen("back"));
}

SystemTest(tls_upgrade, a_half_closed_session_ends_once) {
    const struct tls_proxied proxy = tls_proxied_start(TLS_BOTH);
    const struct tls_link link = tls_proxied_link(&proxy, TLS13_AES128);
    tls_stream_seal_close_notify(link.client);
    tls_send_queued(link.client, 0);
    tls_expect_ending(link.server, ENDS_WITH_CLOSE_NOTIFY);
    upgrade(proxy.daemon);
    expect_eof(link.sockets.server);
    tls_stream_seal_close_notify(link.server);
    tls_send_queued(link.server, 0);
    tls_expect_ending(link.client, ENDS_WITH_CLOSE_NOTIFY);
    expect_stat(proxy.daemon, "totals.closed.finished", 1);
}

SystemTest(tls_upgrade, handshakes_that_have_not_begun_go_on_and_a_stalled_one_is_reset) {
    const struct tls_proxied proxy =
        tls_proxied_start(TLS_IN, .listener_keys = "timeouts: {handshake: 10m}");
    const int silent = client_connect(proxy.address), stalled = client_connect(proxy.address);
    stalled_handshake_start(stalled);
    eventually(socket_is_readable(stalled));

    const int halfway = client_connect(proxy.address);
    int ends[2];
    char hello[4 * KIB];
    cr_assert_eq(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    SSL *client = stalled_handshake_start(ends[0]);
    const ssize_t length = try_receive(ends[1], hello, sizeof hello);
    SSL_set_wfd(client, halfway);
    send_bytes(halfway, hello, 50);
    expect_stat(proxy.daemon, "buffers.bytes_held", 50);

    const double started = now_seconds();
    upgrade(proxy.daemon);
    cr_assert_geq(now_seconds() - started, 1, "the stalled handshake had no grace");
    expect_stat(proxy.daemon, "totals.closed.tls_interrupted", 1);
    send_bytes(halfway, hello + 50, (size_t)length - 50);
    cr_assert(stalled_handshake_finish(client));
    tls_stream_connect(silent, TLS12_AES128);
    expect_stat(proxy.daemon, "totals.tls_handshakes", 2);
}

SystemTest(tls_upgrade, a_stalled_handshake_with_a_server_starts_again_and_loses_nothing) {
    const struct tls_proxied proxy =
        tls_proxied_start(TLS_BOTH, .listener_keys = "timeouts: {connect: 10m}");
    struct tls_stream *client = tls_stream_connect(client_connect(proxy.address), TLS13_AES128);
    tls_send_text(client, "request");
    expect_text(server_accept(&proxy.server), "\x16\x03");
    upgrade(proxy.daemon);
    tls_expect_text(
        tls_stream_accept(server_accept(&proxy.server), TLS13_AES128, proxy.certificate),
        "request");
    expect_stat(proxy.daemon, "totals.server_tls_failures", 0);
}

static long count_unwiped(int fd) {
    return atol(run_ok("tr -d '\\0' < /proc/%d/fd/%d | wc -c", getpid(), fd));
}

SystemTest(tls_upgrade, the_state_is_wiped_once_it_has_been_read) {
    const struct tls_proxied proxy = tls_proxied_start(TLS_IN, .daemon.steer_takeover = true);
    const struct tls_link link = tls_proxied_link(&proxy, TLS12_AES128);
    const int request = takeover_hold(proxy.daemon);
    const char *path = run_ok("find /proc/%d/fd -lname '/memfd:culvert*' | tr -d '\\n'",
                              proxy.daemon->process->pid);
    const int state = open(path, O_RDONLY);
    cr_assert_gt(count_unwiped(state), 0);
    cr_assert(json_number_at(takeover_release(proxy.daemon, request), "ok"));
    cr_assert_eq(count_unwiped(state), 0);
    send_text(link.sockets.server, "still here");
    tls_expect_text(link.client, "still here");
}

/* Both hold the certificates' keys. */
SystemTest(tls_upgrade, a_rehearsals_state_and_verdict_are_wiped) {
    const struct tls_proxied proxy =
        tls_proxied_start(TLS_IN, .daemon.binary = binary_install(CULVERTD));
    const char *note = file_write(scratch_path("note"), "%s", "");
    binary_install(file_write(scratch_path("script"),
                              "#!/bin/sh\necho key\necho $$ $CULVERT_STATE_FD >%s\nkill -STOP $$\n",
                              note));
    const int request = control_send(proxy.daemon, "upgrade");
    eventually(strchr(file_read(note), '\n'));
    char *state_fd;
    const long child = strtol(file_read(note), &state_fd, 10);
    const int files[] = {open(format("/proc/%ld/fd/%ld", child, atol(state_fd)), O_RDONLY),
                         open(format("/proc/%ld/fd/1", child), O_RDONLY)};
    for (size_t i = 0; i < ARRAY_SIZE(files); i++)
        cr_assert_gt(count_unwiped(files[i]), 0);
    kill((pid_t)child, SIGKILL);
    expect_contains(json_text_at(control_receive(request), "error"), "crashed");
    for (size_t i = 0; i < ARRAY_SIZE(files); i++)
        eventually(count_unwiped(files[i]) == 0);
}

static const char *dump_filter(const struct culvertd *daemon) {
    return file_read(format("/proc/%d/coredump_filter", daemon->process->pid));
}

SystemTest(tls_upgrade, only_a_daemon_with_keys_keeps_its_memory_out_of_core_dumps) {
    cr_assert_str_eq(dump_filter(proxied_start("", "").daemon),
                     file_read("/proc/self/coredump_filter"));
    const struct tls_proxied proxy = tls_proxied_start(TLS_IN);
    cr_assert_str_eq(dump_filter(proxy.daemon), "00000000\n");
    upgrade(proxy.daemon);
    cr_assert_str_eq(dump_filter(proxy.daemon), "00000000\n");
}
