/* Puts what was restored into service. From here on the descriptors must be real. */
#include <errno.h>
#include <stdio.h>

#include "base/sink.h"
#include "state/state.h"

static int adopt_socket(struct bindings *bindings, json_t *saved) {
    int fd, inherited, announced;
    json_t *exact_key;
    const char *source, *owner;
    if (json_unpack(saved, "{si so ss ss sb sb}", "fd", &fd, "key", &exact_key, "source", &source,
                    "owner", &owner, "inherited", &inherited, "announced", &announced) < 0)
        return -EINVAL;
    cleanup_free char *key = json_exact_value(exact_key);
    struct binding *binding = key ? bindings_add(bindings, key, fd) : NULL;
    if (!binding)
        return key ? -errno : -ENOMEM;
    binding->is_inherited = inherited;
    binding->is_listening = binding->is_carried = true;
    binding->is_announced = announced;
    snprintf(binding->source, sizeof binding->source, "%s", source);
    snprintf(binding->owner, sizeof binding->owner, "%s", owner);
    return 0;
}

static int adopt_logs(struct service *service, json_t *saved) {
    const char *level;
    json_int_t dropped, access_dropped;
    int access_fd;
    if (json_unpack(saved, "{ss sI si sI}", "level", &level, "dropped", &dropped, "access_fd",
                    &access_fd, "access_dropped", &access_dropped) < 0)
        return -EINVAL;
    for (enum log_level i = 0; log_level_names[i]; i++)
        if (strcmp(level, log_level_names[i]) == 0)
            log_set_level(i);
    sink_count_dropped(log_sink(), (uint64_t)dropped);
    if (access_fd < 0)
        return 0;
    service->access_sink = sink_new(access_fd, "access-log");
    if (!service->access_sink)
        return -ENOMEM;
    sink_count_dropped(service->access_sink, (uint64_t)access_dropped);
    return 0;
}

bool state_adopt(const struct saved_state *state, struct service *service,
                 struct restored *restored, struct buffer *errors) {
    int result = adopt_logs(service, json_object_get(state->header, "logs"));
    const json_t *sockets = json_object_get(state->header, "sockets");
    for (size_t i = 0; result == 0 && i < json_array_size(sockets); i++)
        result = adopt_socket(&service->bindings, json_array_get(sockets, i));

    struct connection *connection;
    while (result == 0 && (connection = LIST_FIRST(&restored->connections))) {
        LIST_REMOVE(connection, link);
        result = connection_adopt(connection);
    }
    if (result < 0)
        buffer_printf(errors, "cannot take over the sockets: %s\n", strerror(-result));
    return result == 0;
}

struct client *state_adopt_clients(struct control *control, const struct restored *restored) {
    struct client *asking = NULL;
    const struct saved_client *saved;
    SLIST_FOREACH (saved, &restored->clients, link) {
        struct client *client = control_add_client(control, saved->fd);
        if (!client)
            continue;
        memcpy(client->line, buffer_text(&saved->line), saved->line.length);
        client->length = saved->line.length;
        buffer_append(&client->reply, saved->unsent.data, saved->unsent.length);
        if (saved->is_asking)
            asking = client;
        else if (saved->unsent.length > 0)
            client->phase = CLIENT_WRITING;
    }
    return asking;
}

void state_close_spent(const struct saved_state *state) {
    const json_t *spent = json_object_get(state->header, "spent");
    for (size_t i = 0; i < json_array_size(spent); i++)
        close((int)json_integer_value(json_array_get(spent, i)));
}
