/*
 * The upgrade state: whatever the bytes, reading and restoring them is safe, a refusal says why,
 * and what was restored can be saved and read again. No thread runs, and no descriptor or address
 * in the state is ever used.
 */
#include <sanitizer/allocator_interface.h>
#include <time.h>

#include "base/json.h"
#include "connection/pipeline.h"
#include "fuzz/fuzz.h"
#include "handler/relay.h"
#include "service/service_state.h"
#include "upgrade/handover.h"
#include "upgrade/verdict.h"

#define VERSION_1 "culvert-state\n\1\0\0\0"
#define LENGTH_AT (sizeof VERSION_1 - 1)
#define HEADER_AT (LENGTH_AT + 4)
#define WORKERS 2

/* Restoring does not clean up, since the process exits or execs. So all that it allocates is
 * listed. */
static const volatile void *allocations[1 << 20];
static size_t allocation_count;
static _Thread_local bool is_listing;

static void on_malloc(const volatile void *memory, size_t size) {
    (void)size;
    if (!is_listing)
        return;
    assert(allocation_count < ARRAY_SIZE(allocations));
    allocations[allocation_count++] = memory;
}

static void on_free(const volatile void *memory) {
    for (size_t i = is_listing ? allocation_count : 0; i-- > 0;) {
        if (allocations[i] == memory) {
            allocations[i] = allocations[--allocation_count];
            return;
        }
    }
}

static void free_allocations(void) {
    is_listing = false;
    while (allocation_count > 0)
        free((void *)(uintptr_t)allocations[--allocation_count]);
}

/* A stopped clock keeps runs repeatable. */
static nanos stopped_clock(void) {
    return DAY;
}

/* Loops that inherit their descriptors open none, and these never turn. */
static void start_service(struct service *service) {
    static const struct loop_descriptors none[WORKERS] = {{-1, -1}, {-1, -1}};
    struct loop *loop = NULL;
    struct group *group = NULL;
    assert(loop_new("main", stopped_clock, none, &loop) == 0);
    service_init(service, loop);
    service->listeners.stats.worker_count = service->pools.worker_count = WORKERS;
    assert(group_new("boss", 0, none, &service->boss_group) == 0);
    assert(group_new("worker", WORKERS, none, &group) == 0);
    assert(workers_init(&service->workers, group, 1, relay_on_moved) == 0);
}

/* Otherwise hardly any change to the size of version 1's header would get past the frame. */
static void mend_header_length(char *bytes, size_t size) {
    if (size <= HEADER_AT || memcmp(bytes, VERSION_1, LENGTH_AT) != 0)
        return;
    json_error_t end;
    cleanup_json json_t *header =
        json_loadb(bytes + HEADER_AT, size - HEADER_AT, JSON_DISABLE_EOF_CHECK, &end);
    for (size_t i = 0; header && i < 4; i++)
        bytes[LENGTH_AT + i] = (char)(end.position >> 8 * i);
}

static void examine(struct connection *connection) {
    assert(pipeline_state_name(connection) && pipeline_deadline(connection) >= -1);
    struct channel *client = connection_channel(connection, CLIENT);
    char signature[] = "PROXY ";
    if (client->transport)
        client->transport->type->decode(
            client, &(struct transfer){.data = signature, .length = strlen(signature)});
}

/* service_save_traffic() would wait for threads to park. */
static void save_again(struct service *service) {
    struct state_writer writer = {.fd = -1};
    service_save_settings(service, &writer);
    pools_save_servers(&service->pools, &writer);
    listeners_save_counters(&service->listeners, &writer);
    workers_save(&service->workers, &writer);
    state_put_bytes(&writer, STATE_END, NULL, 0);
    struct state_reader reader;
    assert(state_reader_init(&reader, (struct state_record){writer.out.data, writer.out.length}) ==
           0);
    assert(state_count(&reader, STATE_CONNECTION) == service_open_connections(service));
}

static void restore(struct state_record bytes) {
    struct saved_state state = {0};
    struct buffer errors = {0};
    if (saved_state_read(&state, bytes, &errors) < 0) {
        assert(errors.length > 0);
        return;
    }
    struct verdict verdict;
    verdict_read(&verdict, state_first(&state.reader, STATE_VERDICT));

    struct service service;
    struct snapshot *snapshot;
    start_service(&service);
    state.reader.is_rehearsal = true;
    if (service_restore(&service, &state.reader, &snapshot) < 0)
        return;
    service.snapshot = snapshot;
    save_again(&service);
    struct connection *connection;
    for (size_t i = 0; i < WORKERS; i++)
        LIST_FOREACH (connection, &service.workers.each[i].connections, link)
            examine(connection);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static bool is_set_up;
    if (!is_set_up) {
        tzset(); /* the C library keeps what this allocates, which a log line would do later */
        is_set_up = __sanitizer_install_malloc_and_free_hooks(on_malloc, on_free);
        assert(is_set_up);
    }
    cleanup_free char *bytes = malloc(MAX(size, 1));
    memcpy(bytes, data, size);
    mend_header_length(bytes, size);
    log_set_level(LEVEL_ERROR);
    is_listing = true;
    restore((struct state_record){bytes, size});
    free_allocations();
    return 0;
}
