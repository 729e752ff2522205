/* The upgrade records of workers, their connections and the blocks. */
#include "connection/pipeline.h"
#include "connection/worker.h"

enum {
    WORKERS_LAST_ID = 1,
    WORKERS_FIRST_PUMP_COUNTER = 2,
    WORKERS_MOVES = 32,
};

#define OBJECT struct connection
static const struct state_field connection_fields[] = {
    STATE_NUMBER(10, id),          STATE_NUMBER(11, retries),     STATE_BYTES(12, client.ip),
    STATE_NUMBER(13, client.port), STATE_FLAG(14, client.has_ip), STATE_TIME(15, started),
    STATE_TIME(16, connect_time),  STATE_DEADLINE(17, drain_at),  {0},
};
#undef OBJECT

/* The set-up's fields stand in the connection's record. */
#define OBJECT struct setup
static const struct state_field setup_fields[] = {
    STATE_BYTES(30, destination.ip),
    STATE_NUMBER(31, destination.port),
    STATE_FLAG(32, destination.has_ip),
    STATE_FLAG(33, behind_proxy),
    STATE_FLAG(34, passthrough),
    STATE_FLAG(35, owes_ssl_request),
    {0},
};
#undef OBJECT

enum {
    TAG_WORKER = 1,
    TAG_TERMS = 2,
    TAG_LISTENER = 3, /* 0 once it relays */
    TAG_CLIENT = 4,
    TAG_SERVER = 5,
    TAG_HANDLER = 6,
    TAG_SERVER_NAME = 7,
    TAG_POOL = 8,
};

#define OBJECT struct block
static const struct state_field block_fields[] = {
    STATE_BYTES(1, source.network),
    STATE_ENUM(2, source.bits, 128),
    STATE_DEADLINE(3, expires),
    {0},
};
#undef OBJECT

static void save_connection(const struct connection *connection, struct state_writer *writer) {
    const struct setup *setup = connection->setup;
    const size_t record = state_begin(writer, STATE_CONNECTION);
    state_put_number(writer, TAG_WORKER, connection->worker->index);
    state_put_number(writer, TAG_TERMS, connection->terms->number);
    state_put_number(writer, TAG_LISTENER, setup ? setup->listener->number : 0);
    channel_save(&connection->io.channels[CLIENT], writer, TAG_CLIENT);
    channel_save(&connection->io.channels[SERVER], writer, TAG_SERVER);
    pipeline_save(connection, writer, TAG_HANDLER);
    state_put_text(writer, TAG_SERVER_NAME, connection->server_name);
    state_put_fields(writer, connection_fields, connection);
    if (setup) {
        state_put_text(writer, TAG_POOL, setup->pool ? setup->pool->name : NULL);
        state_put_fields(writer, setup_fields, setup);
    }
    state_end(writer, record);
}

void workers_save(const struct workers *workers, struct state_writer *writer) {
    hash_for_each (entry, workers->blocklist.entries) {
        const size_t block = state_begin(writer, STATE_BLOCK);
        state_put_fields(writer, block_fields, &entry->block);
        state_end(writer, block);
    }
    const size_t record = state_begin(writer, STATE_WORKERS);
    state_put_number(writer, WORKERS_LAST_ID, workers->last_id);
    state_put_number(writer, WORKERS_MOVES, counter_get(&workers->moves));
    for (enum pump_counter id = 0; id < PUMP_COUNTERS; id++)
        state_put_number(writer, WORKERS_FIRST_PUMP_COUNTER + id, workers_count(workers, id));
    state_end(writer, record);
    for (size_t i = 0; i < workers->count; i++) {
        const struct connection *connection;
        LIST_FOREACH (connection, &workers->each[i].connections, link)
            save_connection(connection, writer);
    }
}

static int restore_setup(struct connection *connection, struct state_record record,
                         const struct pools *pools) {
    struct setup *setup = connection->setup;
    const char *pool = state_text(state_find(record, TAG_POOL));
    const struct output *preread = connection_target(connection, CLIENT)->output;
    if (pool)
        setup->pool = pools_find(pools, pool);
    if (setup->listener->terms != connection->terms || (preread && output_is_pipe(preread)))
        return -EBADMSG;
    return state_get_fields(record, setup_fields, setup);
}

static int restore_connection(struct worker *worker, struct state_record record,
                              const struct pools *pools, const struct state_reader *reader) {
    struct terms *terms =
        state_object(reader, STATE_TERMS, state_number(state_find(record, TAG_TERMS)));
    struct listener *listener =
        state_object(reader, STATE_LISTENER, state_number(state_find(record, TAG_LISTENER)));
    if (!terms)
        return -EBADMSG;
    struct connection *connection = connection_new(worker, terms, listener);
    const char *server_name = state_text(state_find(record, TAG_SERVER_NAME));
    if (!connection || (server_name && !(connection->server_name = strdup(server_name))))
        return -ENOMEM;
    if (listener)
        reference_get(&listener->reference);
    worker->load++;
    worker->workers->limit.open++;
    worker_add(worker, connection);

    struct channel *channels = connection->io.channels;
    return state_get_fields(record, connection_fields, connection)
        ?: channel_restore(&channels[CLIENT], &worker->buffers, state_find(record, TAG_CLIENT))
        ?: channel_restore(&channels[SERVER], &worker->buffers, state_find(record, TAG_SERVER))
        ?: (channels[CLIENT].fd < 0 ? -EBADMSG : 0)
        ?: (listener ? restore_setup(connection, record, pools) : 0)
        ?: pipeline_restore(connection, record, TAG_HANDLER, reader);
}

/* In a new epoll set, registering a socket brings an event with all that it is ready for. */
static int resume_connection(struct connection *connection, bool keeps_loops, bool is_rehearsal) {
    int result = 0;
    for (enum side side = CLIENT; side <= SERVER && result == 0; side++) {
        struct channel *channel = connection_channel(connection, side);
        if (channel->fd < 0 || !keeps_loops)
            channel->watch.slot = 0;
        if (channel->fd >= 0 && keeps_loops)
            result = connection_adopt_watch(connection, side);
        else if (channel->fd >= 0 && !is_rehearsal)
            result = connection_watch(connection, side);
    }
    connection_schedule(connection);
    return result;
}

int workers_restore(struct workers *workers, bool keeps_loops, const struct pools *pools,
                    const struct state_reader *reader) {
    const struct state_record saved = state_first(reader, STATE_WORKERS);
    workers->last_id = state_number(state_find(saved, WORKERS_LAST_ID));
    counter_set(&workers->moves, state_number(state_find(saved, WORKERS_MOVES)));
    for (enum pump_counter id = 0; id < PUMP_COUNTERS; id++)
        counter_set(&workers->each[0].pump.counts[id],
                    state_number(state_find(saved, WORKERS_FIRST_PUMP_COUNTER + id)));
    int result = 0;
    state_for_each_record (record, reader, STATE_BLOCK) {
        struct block block = {0};
        result = result ?: state_get_fields(record, block_fields, &block)
                        ?: blocklist_add(&workers->blocklist, &block);
    }
    size_t count = 0;
    state_for_each_record (record, reader, STATE_CONNECTION) {
        const size_t index = keeps_loops ? state_number(state_find(record, TAG_WORKER)) : count++;
        struct worker *worker = &workers->each[index % workers->count];
        result = result ?: restore_connection(worker, record, pools, reader)
                        ?: resume_connection(LIST_FIRST(&worker->connections), keeps_loops, reader->is_rehearsal);
    }
    return result;
}
