/* `protocol: postgres`, with the test playing the client and the servers. */
#include "support/harness.h"
#include "support/openings.h"
#include "support/upgrades.h"
#include "support/visits.h"

#define SSL_REQUEST BYTES("\0\0\0\x08\x04\xd2\x16\x2f")
#define GSSENC_REQUEST BYTES("\0\0\0\x08\x04\xd2\x16\x30")
#define CANCEL_REQUEST BYTES("\0\0\0\x10\x04\xd2\x16\x2epid-key-")
#define STARTUP_MESSAGE BYTES("\0\0\0\x10\0\x03\0\0user\0u\0\0")

struct clusters {
    struct culvertd *daemon;
    const char *front;
    struct server a, b, fallback;
};

static struct clusters start(bool has_fallback) {
    struct clusters clusters = {.a = server_listen(LOOPBACK),
                                .b = server_listen(LOOPBACK),
                                .fallback = server_listen(LOOPBACK)};
    clusters.daemon = culvertd_start(
        "listeners: {front: {listen: 0, protocol: postgres, routes: {a.test: '%s', b.test: '%s'}, "
        "timeouts: {handshake: 60s, connect: 60s}, %s}}",
        clusters.a.address, clusters.b.address,
        has_fallback ? format("to: '%s'", clusters.fallback.address) : "");
    clusters.front = culvertd_address(clusters.daemon, "front");
    return clusters;
}

static void negotiate(int client, struct bytes request, const char *answer) {
    send_opening(client, request);
    expect_text(client, answer);
}

static int accept_with(const struct server *server, struct bytes opening) {
    const int fd = server_accept(server);
    expect_opening(fd, opening);
    return fd;
}

static struct link open_session(const struct clusters *clusters, const char *name,
                                const struct server *server) {
    struct link link = {.client = client_connect(clusters->front)};
    negotiate(link.client, SSL_REQUEST, "S");
    send_opening(link.client, client_hello(name));
    link.server = accept_with(server, SSL_REQUEST);
    send_text(link.server, "S");
    expect_opening(link.server, client_hello(name));
    return link;
}

static void expect_error(int client, const char *words) {
    char header[5];
    receive_bytes(client, header, sizeof header);
    char body[512];
    const size_t length = (size_t)((uint8_t)header[3] << 8 | (uint8_t)header[4]) - 4;
    cr_assert(header[0] == 'E' && length <= sizeof body);
    receive_bytes(client, body, length);
    cr_assert(memmem(body, length, words, strlen(words)));
    expect_eof(client);
}

SystemTest(routing_postgres, each_step_of_the_negotiation_lives_through_an_upgrade) {
    const struct clusters clusters = start(true);
    struct link link = {.client = client_connect(clusters.front)};
    negotiate(link.client, GSSENC_REQUEST, "N");
    send_bytes(link.client, SSL_REQUEST.data, 3);
    wait_until_read(clusters.daemon, 3);
    upgrade(clusters.daemon);
    negotiate(link.client, bytes_copy(SSL_REQUEST.data + 3, 5), "S");
    upgrade(clusters.daemon);
    send_opening(link.client, client_hello("b.test"));
    link.server = accept_with(&clusters.b, SSL_REQUEST);
    upgrade(clusters.daemon);
    cr_assert_not(socket_is_readable(link.server), "the hello must wait for the server's answer");
    send_text(link.server, "S");
    expect_opening(link.server, client_hello("b.test"));
    expect_relayed(link);
}

SystemTest(routing_postgres, direct_tls_is_passed_on_as_it_is) {
    const struct clusters clusters = start(true);
    const int client = client_open_with(clusters.front, client_hello("a.test"));
    expect_relayed((struct link){client, accept_with(&clusters.a, client_hello("a.test"))});
}

SystemTest(routing_postgres, a_client_that_breaks_the_negotiation_reaches_no_server) {
    const struct clusters clusters = start(true);
    int client = client_connect(clusters.front);
    negotiate(client, SSL_REQUEST, "S");
    send_opening(client, STARTUP_MESSAGE);
    expect_reset(client);
    client = client_connect(clusters.front);
    negotiate(client, GSSENC_REQUEST, "N");
    send_opening(client, GSSENC_REQUEST);
    expect_reset(client);
    expect_stat(clusters.daemon, "totals.closed.bad_hello", 2);
}

SystemTest(routing_postgres, plain_text_without_a_fallback_is_told_why) {
    expect_error(client_open_with(start(false).front, STARTUP_MESSAGE), "host name");
}

SystemTest(routing_postgres, plain_text_and_unknown_names_go_to_the_fallback) {
    const struct clusters clusters = start(true);
    open_session(&clusters, "a.test", &clusters.a);
    const int client = client_connect_from("127.0.0.2:0", clusters.front);
    send_opening(client, STARTUP_MESSAGE);
    expect_relayed((struct link){client, accept_with(&clusters.fallback, STARTUP_MESSAGE)});
    expect_relayed(open_session(&clusters, "other.test", &clusters.fallback));
}

/* The retry has connected already, so that a slow machine does not make it late. */
SystemTest(routing_postgres, a_retry_in_plain_text_does_not_reach_the_fallback) {
    const struct clusters clusters = start(true);
    const struct link failed = open_session(&clusters, "a.test", &clusters.a);
    upgrade(clusters.daemon);
    pause_seconds(2); /* a slow login: the time since it took its route no longer counts */
    const int retry = client_connect(clusters.front);
    expect_connection(clusters.daemon, retry, "state", "routing");
    abort_connection(failed.server);
    expect_reset(failed.client);
    upgrade(clusters.daemon);
    send_opening(retry, STARTUP_MESSAGE);
    expect_error(retry, "would reach another");
}

SystemTest(routing_postgres, a_cancel_goes_to_each_server_that_its_address_uses) {
    const struct clusters clusters = start(true);
    open_session(&clusters, "a.test", &clusters.a);
    open_session(&clusters, "a.test", &clusters.a);
    open_session(&clusters, "b.test", &clusters.b);
    const int client = client_open_with(clusters.front, CANCEL_REQUEST);
    close(accept_with(&clusters.a, CANCEL_REQUEST));
    const int last = accept_with(&clusters.b, CANCEL_REQUEST);
    cr_assert_not(socket_is_readable(client), "the client must wait until the server has acted");
    close(last);
    expect_eof(client);
    cr_assert(!server_has_client(&clusters.a) && !server_has_client(&clusters.fallback));

    send_opening(client_connect_from("127.0.0.2:0", clusters.front), CANCEL_REQUEST);
    close(accept_with(&clusters.fallback, CANCEL_REQUEST));
    cr_assert(!server_has_client(&clusters.a) && !server_has_client(&clusters.b));
}

SystemTest(routing_postgres, a_cancel_and_the_sessions_that_it_goes_by_live_through_an_upgrade) {
    const struct clusters clusters = start(false);
    open_session(&clusters, "a.test", &clusters.a);
    const struct link ended = open_session(&clusters, "b.test", &clusters.b);
    upgrade(clusters.daemon);
    abort_connection(ended.client);
    expect_reset(ended.server);
    expect_stat(clusters.daemon, "totals.closed.client_reset", 1);

    const int client = client_open_with(clusters.front, CANCEL_REQUEST);
    const int server = accept_with(&clusters.a, CANCEL_REQUEST);
    upgrade(clusters.daemon);
    close(server);
    close(accept_with(&clusters.a, CANCEL_REQUEST));
    expect_eof(client);
    cr_assert_not(server_has_client(&clusters.b));
}

SystemTest(routing_postgres, without_routes_or_tls_the_server_negotiates) {
    const struct proxied proxy = proxied_start("", "protocol: postgres");
    const int client = client_open_with(proxy.address, SSL_REQUEST);
    expect_relayed((struct link){client, accept_with(&proxy.server, SSL_REQUEST)});
}
