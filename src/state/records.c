#include "state/records.h"

#include "connection/pipeline.h"
#include "state/codec.h"
#include "state/format.h"

/* A connection's references, as numbers. */
struct references {
    uint32_t snapshot;
    uint32_t listener;
    uint32_t server; /* 0 for none, else its number plus one */
};

static void code_time(struct codec *codec, nanos *time) {
    codec_field(codec, *time, 8);
    codec_require(codec, *time == NEVER || (*time >= -1 && *time < NEVER / 4));
}

static void code_stamp(struct codec *codec, nanos *time) {
    code_time(codec, time);
    codec_require(codec, *time != NEVER);
}

static void code_peer(struct codec *codec, struct peer *peer) {
    for (size_t i = 0; i < sizeof peer->ip.bytes; i++)
        codec_field(codec, peer->ip.bytes[i], 1);
    codec_field(codec, peer->port, 2);
    codec_field(codec, peer->has_ip, 1);
}

/* An empty text is read as NULL. */
static void code_text(struct codec *codec, char **text) {
    size_t length = *text ? strlen(*text) : 0;
    const char *data = codec_bytes(codec, *text, &length);
    if (!codec->out && length > 0)
        codec_require(codec, length <= 2 * ENDPOINT_TEXT_MAX && (*text = strndup(data, length)));
}

static void code_buffer(struct codec *codec, struct buffer *buffer) {
    size_t length = buffer->length;
    const char *data = codec_bytes(codec, buffer->data, &length);
    if (!codec->out)
        buffer_append(buffer, data, length);
    codec_require(codec, !buffer->failed);
}

/* Bytes in a pipe stay there, so that nothing is lost if the upgrade is called off. */
static void code_unsent(struct codec *codec, struct stock *stock, struct unsent **unsent) {
    const struct unsent *held = *unsent;
    bool is_pipe = held && unsent_is_pipe(held);
    size_t length = held ? held->length : 0;
    if (codec_field(codec, is_pipe, 1)) {
        int pipe[2] = {held ? held->pipe[0] : -1, held ? held->pipe[1] : -1};
        codec_field(codec, pipe[0], 4);
        codec_field(codec, pipe[1], 4);
        codec_field(codec, length, 4);
        codec_require(codec, pipe[0] >= 0 && pipe[1] >= 0 && length > 0);
        if (!held && !codec->failed)
            codec_require(codec, (*unsent = stock_adopt_pipe(stock, pipe, length)) != NULL);
        return;
    }
    const char *data = codec_bytes(codec, held ? held->data + held->offset : NULL, &length);
    if (!held && length > 0)
        codec_require(codec, stock_append(stock, unsent, data, length) == 0);
}

/* Readiness is left out: registering the socket reports it afresh. */
static void code_side(struct codec *codec, struct connection *connection, enum side side) {
    struct channel *channel = &connection->channels[side];
    codec_field(codec, channel->fd, 4);
    codec_field(codec, channel->bytes_read, 8);
    codec_field(codec, channel->bytes_written, 8);
    code_stamp(codec, &channel->read_at);
    code_stamp(codec, &channel->written_at);
    codec_field(codec, channel->delivery_mark, 4);
    codec_field(codec, channel->error, 1);
    codec_field(codec, channel->input, 1);
    codec_field(codec, channel->is_unix, 1);
    codec_field(codec, channel->shut, 1);
    code_stamp(codec, &connection->flows[side].paid_until);
    codec_field(codec, connection->flows[side].recent, 4);
    code_unsent(codec, &connection->worker->stock, &channel->unsent);
    codec_require(codec, channel->input <= INPUT_CUT);
}

static void code_setup(struct codec *codec, struct setup *setup, const struct pools *pools) {
    struct ticket *ticket = &setup->ticket;
    code_peer(codec, &setup->destination);
    code_stamp(codec, &setup->dial_started);
    code_time(codec, &setup->deadline);
    code_stamp(codec, &setup->retry_at);
    codec_field(codec, ticket->tried_count, 1);
    codec_require(codec, ticket->tried_count <= ARRAY_SIZE(ticket->tried));

    char *pool = ticket->pool ? ticket->pool->name : NULL;
    code_text(codec, &pool);
    if (!codec->out && pool) {
        codec_require(codec, (ticket->pool = pools_find(pools, pool)) != NULL);
        free(pool);
    }
}

static bool is_relaying(const struct connection *connection) {
    return connection->state >= STATE_OPEN && connection->state <= STATE_RESETTING;
}

static void code_connection(struct codec *codec, struct connection *connection,
                            const struct pools *pools) {
    codec_field(codec, connection->id, 8);
    codec_field(codec, connection->state, 1);
    codec_field(codec, connection->first_dead, 1);
    codec_field(codec, connection->retries, 1);
    codec_field(codec, connection->behind_proxy, 1);
    codec_field(codec, connection->screened, 1);
    codec_field(codec, connection->scan.version, 1);
    codec_field(codec, connection->scan.matched, 1);
    code_peer(codec, &connection->client);
    code_stamp(codec, &connection->started);
    code_stamp(codec, &connection->connect_time);
    code_time(codec, &connection->drain_at);
    code_stamp(codec, &connection->idle_seen_at);
    code_text(codec, &connection->server_name);
    code_side(codec, connection, CLIENT);
    code_side(codec, connection, SERVER);
    if (!is_relaying(connection))
        code_setup(codec, connection->setup, pools);
}

static void code_references(struct codec *codec, struct references *references) {
    codec_field(codec, references->snapshot, 4);
    codec_field(codec, references->listener, 4);
    codec_field(codec, references->server, 4);
}

static void code_client(struct codec *codec, struct saved_client *client) {
    codec_field(codec, client->fd, 4);
    codec_field(codec, client->is_asking, 1);
    code_buffer(codec, &client->line);
    code_buffer(codec, &client->unsent);
}

static void note_descriptors(struct buffer *descriptors, const struct channel *channel) {
    if (channel->fd >= 0)
        buffer_append(descriptors, &channel->fd, sizeof channel->fd);
    if (channel->unsent && unsent_is_pipe(channel->unsent))
        buffer_append(descriptors, channel->unsent->pipe, sizeof channel->unsent->pipe);
}

static void save_connection(struct codec *codec, struct connection *connection) {
    const struct snapshot *snapshot =
        container_of(connection->listener->lease, struct snapshot, lease);
    struct references references = {snapshot->number,
                                    (uint32_t)(connection->listener - snapshot->listeners),
                                    connection->server ? connection->server->number + 1 : 0};
    codec_number(codec, RECORD_CONNECTION, 1);
    code_references(codec, &references);
    code_connection(codec, connection, NULL);
}

static void save_client(struct codec *codec, struct client *client, bool is_asking) {
    struct saved_client saved = {.fd = client->fd,
                                 .is_asking = is_asking,
                                 .line = {.data = client->line, .length = client->length}};
    if (client->phase == CLIENT_WRITING)
        saved.unsent = (struct buffer){.data = client->reply.data + client->sent,
                                       .length = client->reply.length - client->sent};
    codec_number(codec, RECORD_CLIENT, 1);
    code_client(codec, &saved);
}

void state_save_records(struct control *control, const struct client *asking, struct buffer *out,
                        struct buffer *descriptors) {
    struct codec codec = {.out = out};
    const struct workers *workers = &control->service->workers;
    for (size_t i = 0; i < workers->count; i++) {
        struct connection *connection;
        LIST_FOREACH (connection, &workers->each[i].connections, link) {
            save_connection(&codec, connection);
            note_descriptors(descriptors, &connection->channels[CLIENT]);
            note_descriptors(descriptors, &connection->channels[SERVER]);
        }
    }
    struct client *client;
    TAILQ_FOREACH (client, &control->clients, link) {
        save_client(&codec, client, client == asking);
        buffer_append(descriptors, &client->fd, sizeof client->fd);
    }
    codec_number(&codec, RECORD_END, 1);
    out->failed |= descriptors->failed;
}

/* Whether the connection has what the handler for its state counts on. */
static bool is_coherent(struct connection *connection) {
    if (connection->state >= STATE_CLOSED || connection->first_dead > SERVER ||
        connection->channels[CLIENT].fd < 0 || !pipeline_resume(connection))
        return false;
    const bool has_server = connection->server != NULL;
    const bool has_socket = connection->channels[SERVER].fd >= 0;
    if (is_relaying(connection))
        return has_server != connection->is_echo && has_socket != connection->is_echo;
    const struct unsent *kept = connection_channel(connection, SERVER)->unsent;
    const struct pool *pool = connection->setup->ticket.pool;
    if (kept && unsent_is_pipe(kept))
        return false;
    if (connection->state == STATE_CONNECTING)
        return has_server && connection->server->pool == pool;
    return !has_server && !has_socket && (pool != NULL) == (connection->state == STATE_WAITING);
}

static const struct listener *find_listener(const struct directory *directory,
                                            const struct references *references) {
    if (references->snapshot >= directory->snapshot_count ||
        references->server > directory->server_count)
        return NULL;
    const struct snapshot *snapshot = directory->snapshots[references->snapshot];
    const bool exists = references->listener < snapshot->config->listener_count;
    return exists ? &snapshot->listeners[references->listener] : NULL;
}

static bool restore_connection(struct codec *codec, const struct directory *directory,
                               struct restored *restored) {
    struct workers *workers = &directory->service->workers;
    struct references references = {0};
    code_references(codec, &references);
    const struct listener *listener = find_listener(directory, &references);
    struct worker *worker = &workers->each[restored->connection_count % workers->count];
    struct connection *connection = listener ? connection_new(worker, listener) : NULL;
    if (!connection)
        return false;
    LIST_INSERT_HEAD(&restored->connections, connection, link);
    restored->connection_count++;
    if (references.server > 0)
        connection->server = directory->servers[references.server - 1];
    code_connection(codec, connection, &directory->service->pools);
    if (is_relaying(connection))
        free(take_pointer(connection->setup));
    return !codec->failed && is_coherent(connection);
}

static bool restore_client(struct codec *codec, struct restored *restored) {
    struct saved_client *client = calloc(1, sizeof *client);
    if (!client)
        return false;
    SLIST_INSERT_HEAD(&restored->clients, client, link);
    code_client(codec, client);
    return !codec->failed && client->fd >= 0 &&
           client->line.length <= sizeof((struct client *)NULL)->line;
}

bool records_restore(const char *data, size_t length, const struct directory *directory,
                     struct restored *restored) {
    struct codec codec = {.in = data, .left = length};
    bool ok = true;
    for (uint64_t kind; ok && (kind = codec_number(&codec, 0, 1)) != RECORD_END;) {
        ok = kind == RECORD_CONNECTION ? restore_connection(&codec, directory, restored)
                                       : kind == RECORD_CLIENT && restore_client(&codec, restored);
    }
    return ok && !codec.failed;
}
