#include "support/visits.h"

#include <errno.h>

#include "support/scratch.h"

struct background_server *named_server_start(const char *address, char name) {
    return echo_server_start(address, format("%c", name));
}

const char *named_server(char name) {
    return named_server_start(LOOPBACK, name)->address;
}

/* A reset shows in whichever call comes first after it. */
struct visit visit_open_with(const char *source, const char *address, const char *opening) {
    struct visit visit = {try_connect(source, address), TURNED_AWAY};
    ssize_t result = visit.fd < 0 ? visit.fd : try_send(visit.fd, opening, strlen(opening));
    if (result == 0)
        result = try_receive(visit.fd, &visit.server, 1);
    if (result == -ECONNRESET)
        fd_close(&visit.fd);
    else if (result <= 0)
        cr_assert_fail("no greeting from %s: %s", address, result ? strerror(-result) : "EOF");
    return visit;
}

struct visit visit_open(const char *address) {
    return visit_open_with(NULL, address, "");
}

void hang_up(int fd) {
    half_close(fd);
    free(receive_to_eof(fd));
    close(fd);
}

char visit_from(const char *source, const char *address) {
    const struct visit visit = visit_open_with(source, address, "");
    if (visit.server != TURNED_AWAY)
        hang_up(visit.fd);
    return visit.server;
}

const char *visit_in_turn(const char *address, size_t count) {
    char *names = allocate(count + 1);
    for (size_t i = 0; i < count; i++)
        names[i] = visit_from(NULL, address);
    return names;
}

json_t *connection_entry(const struct culvertd *daemon, int client) {
    return json_find(json_at(control_ok(daemon, "connections"), "connections"), "client",
                     socket_local_address(client));
}

static const char *connection_text(const struct culvertd *daemon, int client, const char *key) {
    return json_string_value(json_object_get(connection_entry(daemon, client), key)) ?: "unset";
}

void expect_connection(const struct culvertd *daemon, int client, const char *key,
                       const char *text) {
    const char *seen;
    eventually_or(strcmp(seen = connection_text(daemon, client, key), text) == 0,
                  "the connection's %s is %s, not %s", key, seen, text);
}

static size_t bytes_read(const struct culvertd *daemon) {
    cleanup_json json_t *reply = control_ok(daemon, "connections");
    size_t sum = 0, index;
    json_t *connection;
    json_array_foreach (json_at(reply, "connections"), index, connection)
        sum += json_number_at(connection, "bytes_in");
    return sum;
}

void wait_until_read(const struct culvertd *daemon, size_t bytes) {
    size_t seen;
    eventually_or((seen = bytes_read(daemon)) == bytes, "%zu bytes were read, not %zu", seen,
                  bytes);
}

long server_number(const struct culvertd *daemon, const char *address, const char *key) {
    return json_number_at(server_entry(daemon, address), key);
}
