/*
 * However an upgrade fails, no nonce is used twice. A nonce follows from a record's number, and
 * OpenSSL, at the far ends, accepts each number once and in order. Every upgrade meets sessions
 * with records to seal, so an image that sent one and then fell back would make the old image
 * send another under the same number, which would be refused.
 */
#include "faults/rounds.h"
#include "support/harness.h"
#include "support/takeover.h"
#include "support/tls_stream.h"
#include "support/upgrades.h"

#define MESSAGE 100
#define FAULT_DEPTH 1

/* The two outer ends of a connection for each suite, with TLS on both sides. */
static struct side {
    struct tls_stream *stream;
    struct payload sent, received;
} sides[2 * TLS_SUITES];

static struct culvertd *start(const char *binary) {
    const struct test_certificate *certificate = certificate_issue("a", .names = "IP:127.0.0.1");
    const struct server server = server_listen(LOOPBACK);
    struct culvertd *daemon =
        culvertd_start_with(&(struct culvertd_options){.binary = binary, .steer_takeover = true},
                            "threads: {workers: 2}\n"
                            "listeners: {front: {listen: 0, tls: {certificate: %s}, to: back}}\n"
                            "pools: {back: {servers: ['%s'], tls: {ca: %s}}}",
                            certificate->path, server.address, certificate->path);
    const char *address = culvertd_address(daemon, "front");
    for (size_t i = 0; i < ARRAY_SIZE(sides); i++) {
        const enum tls_suite suite = i / 2;
        sides[i] = (struct side){
            .stream = i % 2 == 0 ? tls_stream_connect(client_connect(address), suite)
                                 : tls_stream_accept(server_accept(&server), suite, certificate),
            .sent.seed = i,
            .received.seed = i ^ 1};
    }
    return daemon;
}

/* Each side asks for new keys, sends a whole record, and stops one byte short of another. */
static void send_records(void) {
    for (struct side *side = sides; side < sides + ARRAY_SIZE(sides); side++) {
        tls_stream_seal_key_update(side->stream, true);
        tls_stream_seal(side->stream, &side->sent, MESSAGE);
        tls_stream_seal(side->stream, &side->sent, MESSAGE);
        cr_assert_eq(tls_stream_flush(side->stream, 1), 0);
    }
}

/* The last records are sealed by the image that has stayed. */
static void expect_each_record_once(void) {
    send_records();
    for (size_t i = 0; i < ARRAY_SIZE(sides); i++) {
        struct side *from = &sides[i], *to = &sides[i ^ 1];
        tls_stream_flush_all(from->stream);
        tls_stream_expect(to->stream, &to->received, from->sent.offset - to->received.offset);
    }
}

/* Some records come before the request, and some while it is under way. */
static int begin_upgrade(const struct culvertd *daemon, bool holds_new_image) {
    send_records();
    const int request =
        holds_new_image ? takeover_hold(daemon) : client_connect(daemon->control_address);
    if (!holds_new_image)
        try_send(request, "upgrade\n", strlen("upgrade\n")); /* a fault may have closed it */
    send_records();
    if (holds_new_image)
        culvertd_signal(daemon, SIGCONT);
    return request;
}

static void expect_failure(const struct culvertd *daemon, bool holds_new_image, const char *cause) {
    const int request = begin_upgrade(daemon, holds_new_image);
    expect_contains(json_text_at(control_receive(request), "error"), cause);
    expect_each_record_once();
}

SystemTest(tls_nonces, when_the_new_binary_or_file_is_refused) {
    const struct culvertd *daemon = start(binary_install(CULVERTD));
    expect_each_record_once();
    binary_install("/dev/null");
    expect_failure(daemon, false, strerror(ENOEXEC));
    binary_install_altered("libyaml-0.so", "libgone-0.so");
    expect_failure(daemon, false, "libgone-0.so");

    /* This rehearsal restores every session, and only then fails. */
    binary_install(
        file_write(scratch_path("script"), "#!/bin/sh\n'" CULVERTD "' \"$@\"; exit 1\n"));
    expect_failure(daemon, false, "upgrade failed");

    binary_install(CULVERTD);
    const char *file = file_read(daemon->config_path);
    culvertd_rewrite(daemon, "%s\nmax_conections: 5", file);
    expect_failure(daemon, false, "max_conections");
    culvertd_rewrite(daemon, "%s", file);
    upgrade(daemon);
    expect_each_record_once();
}

SystemTest(tls_nonces, when_the_new_image_fails_crashes_or_hangs) {
    const struct culvertd *daemon = start(NULL);
    expect_each_record_once();
    takeover_order(TAKEOVER_FAIL);
    expect_failure(daemon, true, "upgrade failed");
    /* The hang comes first: after an exec from a handler, ThreadSanitizer leaves SIGALRM blocked.
     */
    takeover_order(TAKEOVER_HANG);
    expect_failure(daemon, true, "hung while it took over");
    takeover_order(TAKEOVER_CRASH);
    expect_failure(daemon, true, "crashed while it took over");
    upgrade(daemon);
    expect_each_record_once();
}

/* The state is stale from its first record on, so the old image must not come back. */
SystemTest(tls_nonces, when_the_new_image_crashes_after_it_has_sent) {
    struct culvertd *daemon = start(NULL);
    expect_each_record_once();
    control_receive(begin_upgrade(daemon, true));
    expect_each_record_once();

    cr_assert_eq(prlimit(daemon->process->pid, RLIMIT_CORE, &(struct rlimit){0, 0}, NULL), 0);
    culvertd_signal(daemon, SIGABRT);
    cr_assert_eq(culvertd_wait(daemon), 128 + SIGABRT);
    for (size_t i = 0; i < ARRAY_SIZE(sides); i++)
        expect_reset(sides[i].stream->fd);
}

static void fail_each_call(enum fault_scope scope) {
    faults_prepare(scope, FAULT_DEPTH);
    const struct culvertd *daemon = start(BUILD_DIR "/tests/faulty-culvertd");
    expect_each_record_once();
    do {
        fault_arm(daemon);
        /* A fault may cost the reply. */
        cleanup_close int request = begin_upgrade(daemon, scope == SCOPE_NEW_IMAGE);
        cr_assert_neq(try_receive(request, &(char){0}, 1), -EAGAIN);
        fault_disarm();
        expect_each_record_once();
    } while (fault_fired());
    cr_assert_gt(stat_number(daemon, "upgrades"), 0);
}

SystemTest(tls_nonces, when_any_call_fails_before_the_exec) {
    fail_each_call(SCOPE_CONTROL);
    expect_faults(STRINGS("from memfd_create", "from write", "from fexecve"));
}

SystemTest(tls_nonces, when_any_call_fails_in_the_rehearsal) {
    fail_each_call(SCOPE_REHEARSAL);
    expect_faults(STRINGS("from malloc"));
}

SystemTest(tls_nonces, when_any_call_fails_after_the_exec) {
    fail_each_call(SCOPE_NEW_IMAGE);
    expect_faults(STRINGS("from malloc", "from pthread_create"));
}
