#include "control/control.h"

#include <fcntl.h>

#include "control/location.h"

#define MAX_CLIENTS 256

/* The memory for replies that wait to be read. Past it, the oldest clients are dropped. */
#define REPLIES_SIZE_MAX (64 * MIB)

/* How long a client may take over its request, and go without taking any of the reply. */
#define CLIENT_TIMEOUT (30 * SECOND)
#define POLL_INTERVAL (50 * MILLISECOND)

static struct loop *loop_of(const struct client *client) {
    return client->control->service->loop;
}

static void set_timer(struct client *client, nanos delay) {
    loop_set_timer(loop_of(client), &client->timer, loop_now(loop_of(client)) + delay);
}

/* The descriptor's number becomes a spare in one step, before another thread can take it. */
static void close_or_keep_spare(struct control *control, int fd) {
    for (size_t i = 0; i < CONTROL_SPARES; i++) {
        if (control->spares[i] < 0 && dup3(STDERR_FILENO, fd, O_CLOEXEC) >= 0) {
            control->spares[i] = fd;
            return;
        }
    }
    close(fd);
}

static void free_client(struct task *task) {
    free(container_of(task, struct client, release));
}

static void drop(struct client *client) {
    struct control *control = client->control;
    loop_unwatch(loop_of(client), client->fd, &client->watch);
    loop_set_timer(loop_of(client), &client->timer, NEVER);
    close_or_keep_spare(control, client->fd);
    report_close(&client->report);
    if (client->trace)
        trace_end(client, NULL);
    buffer_free(&client->reply);
    TAILQ_REMOVE(&control->clients, client, link);
    control->client_count--;
    loop_defer(loop_of(client), &client->release);
}

/* Appends the report's next piece to the reply, and after the last one the newline. */
static int append_piece(struct client *client) {
    const int result = report_next(&client->report, &client->reply);
    if (result == 0 && !report_is_open(&client->report))
        buffer_puts(&client->reply, "\n");
    return client->reply.failed ? -ENOMEM : result;
}

static ssize_t send_some(struct client *client) {
    const ssize_t count = send(client->fd, client->reply.data + client->sent,
                               client->reply.length - client->sent, MSG_NOSIGNAL);
    client->is_blocked = count < 0 && errno == EAGAIN;
    client->sent += (size_t)MAX(count, 0);
    return count;
}

/* Sends once and leaves the rest to the timer, so that a fast reader cannot hold the loop. */
static void write_reply(struct client *client) {
    const ssize_t count = send_some(client);
    bool has_more = client->is_blocked;
    if (count > 0) {
        has_more = client->sent < client->reply.length;
        if (!has_more && report_is_open(&client->report)) {
            buffer_clear(&client->reply);
            client->sent = 0;
            has_more = append_piece(client) == 0;
        }
    }
    if (has_more)
        set_timer(client, client->is_blocked ? CLIENT_TIMEOUT : 1);
    else
        drop(client);
}

void client_send(struct client *client) {
    static const char no_memory[] = "{\"error\":\"out of memory; the command may have run\"}\n";
    if (!report_is_open(&client->report))
        buffer_puts(&client->reply, "\n");
    if (client->reply.failed) {
        send(client->fd, no_memory, strlen(no_memory), MSG_NOSIGNAL);
        drop(client);
        return;
    }
    /* This reply is left out of the sum, so that one of any size can be sent. */
    size_t size = 0;
    for (struct client *other = TAILQ_LAST(&client->control->clients, client_list), *older; other;
         other = older) {
        older = TAILQ_PREV(other, client_list, link);
        if (other->phase != CLIENT_WRITING)
            continue;
        if (size > 0 && size + other->reply.length > REPLIES_SIZE_MAX)
            drop(other);
        else
            size += other->reply.length;
    }
    client->phase = CLIENT_WRITING;
    write_reply(client);
}

void client_reply(struct client *client, json_t *reply) {
    buffer_clear(&client->reply);
    json_write(&client->reply, reply);
    json_decref(reply);
    client_send(client);
}

void client_fail(struct client *client, const char *format, ...) {
    cleanup_buffer struct buffer text = {0};
    va_list values;
    va_start(values, format);
    buffer_vprintf(&text, format, values);
    va_end(values);
    client_reply(client,
                 text.failed ? NULL : json_pack("{so}", "error", json_text(buffer_text(&text))));
}

void client_fail_with_lines(struct client *client, const char *lines) {
    client_reply(client, json_pack("{so}", "error", json_paragraph(lines)));
}

void client_poll_later(struct client *client, void (*poll)(struct client *client)) {
    client->phase = CLIENT_POLLING;
    client->poll = poll;
    set_timer(client, POLL_INTERVAL);
}

/* A reader may pause for any time. Nothing is refilled until it has taken what there is. */
static void write_stream(struct client *client) {
    if (client->sent == client->reply.length) {
        buffer_clear(&client->reply);
        client->sent = 0;
        client->poll(client);
    }
    if (client->reply.failed ||
        (client->reply.length > 0 && send_some(client) < 0 && !client->is_blocked))
        drop(client);
    else if (!client->is_blocked)
        set_timer(client, client->sent < client->reply.length ? 1 : POLL_INTERVAL);
}

void client_stream(struct client *client, void (*refill)(struct client *client)) {
    client->phase = CLIENT_STREAMING;
    client->poll = refill;
    write_stream(client);
}

static void end_traces(struct control *control, const char *reason) {
    struct client *client;
    TAILQ_FOREACH (client, &control->clients, link) {
        if (!client->trace)
            continue;
        trace_end(client, reason);
        client->phase = CLIENT_WRITING;
        client->is_blocked = false;
        set_timer(client, 1);
    }
}

void control_close(struct control *control) {
    end_traces(control, "stop");
    struct client *client;
    TAILQ_FOREACH (client, &control->clients, link)
        if (client->phase == CLIENT_WRITING)
            send_some(client);
}

static void read_request(struct client *client) {
    const char *end;
    while (!(end = memchr(client->line, '\n', client->length)) &&
           client->length < sizeof client->line) {
        const ssize_t count = recv(client->fd, client->line + client->length,
                                   sizeof client->line - client->length, 0);
        if (count < 0 && errno == EAGAIN)
            return;
        if (count < 0 || (count == 0 && client->length == 0)) {
            drop(client);
            return;
        }
        if (count == 0)
            break; /* the last line needs no newline */
        client->length += (size_t)count;
    }

    const size_t length = end ? (size_t)(end - client->line) : client->length;
    client->phase = CLIENT_WORKING;
    loop_set_timer(loop_of(client), &client->timer, NEVER);
    memcpy(client->words, client->line, length);
    client->words[length] = '\0';
    cleanup_buffer struct buffer error = {0};
    if (length == sizeof client->line)
        client_fail(client, "a request is one line of at most %d bytes", REQUEST_MAX);
    else if (strlen(client->words) < length)
        client_fail(client, "a request is text, and this one has a NUL byte");
    else if (request_parse(client->words, &client->request, &error) < 0)
        client_fail(client, "%s", error.failed ? "out of memory" : buffer_text(&error));
    else
        commands_run(client);
}

static void on_ready(struct watch *watch, uint32_t events) {
    struct client *client = container_of(watch, struct client, watch);
    if (client->phase == CLIENT_READING)
        read_request(client);
    else if (client->phase == CLIENT_WRITING)
        write_reply(client);
    else if (client->phase != CLIENT_WORKING && (events & EPOLLHUP))
        drop(client);
    else if (client->phase == CLIENT_STREAMING && client->is_blocked)
        write_stream(client);
}

static void on_timer(struct timer *timer) {
    struct client *client = container_of(timer, struct client, timer);
    if (client->phase == CLIENT_POLLING)
        client->poll(client);
    else if (client->phase == CLIENT_STREAMING)
        write_stream(client);
    else if (client->phase == CLIENT_WRITING && !client->is_blocked)
        write_reply(client);
    else
        drop(client);
}

/* Takes over `fd`, even if there is no memory for a client or its watch. */
static struct client *add_client(struct control *control, int fd) {
    cleanup_free struct client *client = calloc(1, sizeof *client);
    const uint32_t events = EPOLLIN | EPOLLOUT | EPOLLET;
    if (!client || loop_watch(control->service->loop, fd, events, &client->watch) < 0) {
        close_or_keep_spare(control, fd);
        return NULL;
    }
    client->control = control;
    client->fd = fd;
    client->watch.ready = on_ready;
    client->timer.fire = on_timer;
    client->release.run = free_client;
    TAILQ_INSERT_TAIL(&control->clients, client, link);
    control->client_count++;
    set_timer(client, CLIENT_TIMEOUT);
    return take_pointer(client);
}

/* Drops the oldest client that is silent or slow. Returns 0, or -EBUSY if there is none. */
static int evict_oldest(struct control *control) {
    struct client *client;
    TAILQ_FOREACH (client, &control->clients, link) {
        if (client->phase == CLIENT_READING || client->phase == CLIENT_WRITING) {
            drop(client);
            return 0;
        }
    }
    return -EBUSY;
}

/* Returns 0, or -EMFILE if none is left. */
static int close_spare(struct control *control) {
    for (size_t i = 0; i < CONTROL_SPARES; i++) {
        if (control->spares[i] >= 0) {
            fd_close(&control->spares[i]);
            return 0;
        }
    }
    return -EMFILE;
}

static void on_clients_waiting(struct admin_server *admin, enum listen_role role,
                               struct acceptor *acceptor) {
    struct control *control = container_of(admin, struct control, admin);
    if (role != ROLE_CONTROL) {
        http_accept(control->http, acceptor);
        return;
    }
    /* One per turn: accept() fails for want of a descriptor even when nobody waits. */
    struct peer peer;
    int fd = acceptor_take(acceptor, &peer);
    if (fd == -EMFILE &&
        (close_spare(control) == 0 || (evict_oldest(control) == 0 && close_spare(control) == 0))) {
        acceptor_start(acceptor);
        fd = acceptor_take(acceptor, &peer);
    }
    if (fd < 0)
        return;
    const bool has_room = control->client_count < MAX_CLIENTS || evict_oldest(control) == 0;
    struct client *client = add_client(control, fd);
    if (client && has_room)
        read_request(client);
    else if (client)
        client_fail(client, "%d commands are under way already; try again", MAX_CLIENTS);
}

static void on_metrics_start(struct admin_server *admin) {
    http_start(container_of(admin, struct control, admin)->http);
}

int control_init(struct control *control) {
    control->admin =
        (struct admin_server){on_clients_waiting, on_metrics_start, control_default_location};
    control->service->admin = &control->admin;
    TAILQ_INIT(&control->clients);
    for (size_t i = 0; i < CONTROL_SPARES; i++)
        control->spares[i] = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);
    control->http = http_new(control->service);
    return control->http ? 0 : -ENOMEM;
}

/* The upgrade record of a client that was not answered in full. */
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
    end_traces(control, "upgrade");
    /*
     * Only what is in `reply` can be carried, so streamed replies are written out first, as far as
     * the memory limit allows. The newest go first, since older ones are more likely to have
     * stalled.
     */
    size_t size = 0;
    for (struct client *client = TAILQ_LAST(&control->clients, client_list), *older; client;
         client = older) {
        older = TAILQ_PREV(client, client_list, link);
        int result = 0;
        while (result == 0 && report_is_open(&client->report))
            result = size + client->reply.length < REPLIES_SIZE_MAX ? append_piece(client) : -EFBIG;
        size += client->reply.length;
        if (result < 0)
            drop(client);
    }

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
        struct client *client =
            add_client(control, (int)state_number(state_find(record, client_fields[0].tag)));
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
