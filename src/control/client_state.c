/* The upgrade records of control clients that were not answered in full. */
#include "control/control.h"

#define OBJECT struct client
static const struct state_field client_fields[] = {STATE_FD(1, fd), {0}};
#undef OBJECT

enum {
    TAG_IS_ASKING = 2,
    TAG_REQUEST = 3,
    TAG_REPLY = 4
};

void control_save(struct control *control, const struct client *asking,
                  struct state_writer *writer) {
    control_buffer_replies(control);
    const struct client *client;
    TAILQ_FOREACH (client, &control->clients, link) {
        const size_t record = state_begin(writer, STATE_CONTROL_CLIENT);
        state_put_fields(writer, client_fields, client);
        state_put_number(writer, TAG_IS_ASKING, client == asking);
        state_put_bytes(writer, TAG_REQUEST, client->line, client->length);
        if (client->phase == CLIENT_WRITING)
            state_put_bytes(writer, TAG_REPLY, client->reply.data + client->sent,
                            client->reply.length - client->sent);
        state_end(writer, record);
    }
}

struct client *control_restore(struct control *control, const struct state_reader *reader) {
    struct client *asking = NULL;
    state_for_each_record (record, reader, STATE_CONTROL_CLIENT) {
        const struct state_record request = state_find(record, TAG_REQUEST),
                                  reply = state_find(record, TAG_REPLY);
        struct client *client = control_add_client(
            control, (int)state_number(state_find(record, client_fields[0].tag)));
        if (!client)
            continue;
        client->length = MIN(request.length, sizeof client->line);
        memcpy(client->line, request.data ?: "", client->length);
        buffer_append(&client->reply, reply.data, reply.length);
        if (state_number(state_find(record, TAG_IS_ASKING)))
            asking = client;
        else if (reply.length > 0)
            client->phase = CLIENT_WRITING;
    }
    return asking;
}
