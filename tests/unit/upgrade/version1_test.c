/* The stored state of version 1. The script `record` beside it says how each connection began. */
#include <errno.h>
#include <fcntl.h>

#include "connection/pipeline.h"
#include "unit/service/one_service.h"
#include "upgrade/handover.h"
#include "upgrade/verdict.h"

static struct state_record bytes;
static struct saved_state state;

static void set_up(void) {
    simulation_start();
    cleanup_close int fd = open(SOURCE_DIR "/tests/system/states/version-1.state", O_RDONLY);
    cr_assert_eq(handover_map(fd, &bytes), 0);
    cr_assert_eq(saved_state_read(&state, bytes, NULL), 0);
    restore_copy(&service, &state.reader);
}

TestSuite(version1, .init = set_up);

static struct connection *connection_with(uint64_t id) {
    struct connection *connection;
    LIST_FOREACH (connection, &service.workers.each[0].connections, link)
        if (connection->id == id)
            break;
    cr_assert(connection, "no connection %ju", (uintmax_t)id);
    return connection;
}

Test(version1, each_connection_has_its_state_listener_and_descriptors) {
    static const struct {
        const char *state, *listener;
        int client, server;
    } expected[] = {
        {"open", "plain", 22, 23},       {"half_closed", "plain", 24, 25},
        {"proxy_header", "tls", 26, -1}, {"routing", "tls", 27, -1},
        {"open", "tls", 28, 29},         {"waiting", "tls", 30, -1},
        {"connecting", "slow", 31, 32},  {"open", "plain", 33, 34},
        {"open", "echo", 35, -1},        {"resetting", "plain", 36, 37},
    };
    cr_assert_eq(service_open_connections(&service), ARRAY_SIZE(expected));
    for (size_t i = 0; i < ARRAY_SIZE(expected); i++) {
        const struct connection *connection = connection_with(i + 1);
        cr_expect_str_eq(pipeline_state_name(connection), expected[i].state);
        cr_expect_str_eq(connection->terms->name, expected[i].listener);
        cr_expect_eq(connection->io.channels[CLIENT].fd, expected[i].client);
        cr_expect_eq(connection->io.channels[SERVER].fd, expected[i].server);
    }
}

Test(version1, connections_keep_their_bytes_addresses_and_settings) {
    cr_expect_eq(connection_bytes_in(connection_with(1)), strlen("hello"));
    cr_expect(connection_with(1)->terms->keepalive == MINUTE &&
              connection_with(2)->terms->keepalive == 30 * SECOND);
    const struct connection *waiting = connection_with(6);
    const struct output *preread = waiting->io.channels[SERVER].output;
    cr_expect(preread->length == 4 && memcmp(preread->data + preread->offset, "next", 4) == 0);
    char text[ADDRESS_TEXT_MAX];
    cr_expect_str_eq(peer_format(&waiting->client, text), "192.0.2.1:1");
    cr_expect_str_eq(peer_format(&waiting->setup->destination, text), "192.0.2.2:2");
    const struct output *pipe = connection_with(8)->io.channels[SERVER].output;
    cr_expect(output_is_pipe(pipe) && pipe->length == 43104 && pipe->pipe[0] == 39 &&
              pipe->pipe[1] == 40);
}

Test(version1, counters_history_blocks_and_drain_marks_carry_on) {
    const struct listener_stats *plain = listener_at(0)->terms->stats;
    const struct totals totals = listener_stats_totals(plain);
    cr_expect(totals.values[COUNT_ACCEPTED] == 4 && totals.values[COUNT_BYTES_IN] == 4280005);
    cr_expect(totals.values[HISTOGRAM_CONNECT] == 4 &&
              totals.values[HISTOGRAM_CONNECT + HISTOGRAM_BUCKETS + 1] == 344);
    cr_expect(plain->admitted == 4 && service.reloads == 1 && service.workers.last_id == 10);
    cr_expect_eq(workers_count(&service.workers, PUMP_SPLICED_BYTES), 4154464);
    const struct server *server = listener_at(0)->to->servers;
    cr_expect(server->drained && server->active == 4);
    const struct ip inside = ip_of("198.51.100.9"), outside = ip_of("198.51.101.9");
    cr_expect(blocklist_contains(&service.workers.blocklist, &inside));
    cr_expect_not(blocklist_contains(&service.workers.blocklist, &outside));
}

Test(version1, sockets_get_their_roles) {
    cr_assert_eq(service.snapshot->bindings.count, 5);
    for (size_t i = 0; i < 4; i++)
        cr_expect(socket_at(i)->listener == listener_at(i) && socket_at(i)->is_listening);
    cr_expect_str_eq(socket_at(0)->key, "127.0.0.1:0 listener plain #0");
    cr_expect_eq(socket_at(4)->role, ROLE_CONTROL);
}

Test(version1, the_rehearsed_file_becomes_a_verdict) {
    struct verdict verdict;
    cr_assert_eq(verdict_read(&verdict, state_first(&state.reader, STATE_VERDICT)), 0);
    cr_expect(state.version == 1 && verdict.threads.workers == 2 && verdict.threads.bosses == 1);
    expect_contains(verdict.config, "keepalive: 30s");
    cr_expect_eq(state_count(&state.reader, STATE_CONTROL_CLIENT), 1);
}

/* Every offset would take too long, since each conversion parses three configurations. */
Test(version1, a_truncated_state_is_refused) {
    for (size_t missing = 1; missing < bytes.length; missing += 1 + missing / 8) {
        cleanup(saved_state_close) struct saved_state cut = {0};
        cr_assert_eq(
            saved_state_read(&cut, (struct state_record){bytes.data, bytes.length - missing}, NULL),
            -EBADMSG, "%zu bytes missing", missing);
    }
}
