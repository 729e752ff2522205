#include "control/control.h"

#include <errno.h>
#include <fcntl.h>

#include "control/commands.h"
#include "control/http.h"

#define MAX_CLIENTS 256

/* How long a client may take over its request, and go without taking any of the reply. */
#define PATIENCE (30 * SECOND)
#define POLL_INTERVAL (50 * MILLISECOND)

static struct loop *loop_of(const struct client *client) {
    return client->control->service->loop;
}

static void set_timer(struct client *client, nanos delay) {
    loop_set_timer(loop_of(client), &client->timer, loop_now(loop_of(client)) + delay);
}

/* The descriptor's number becomes a spare in one step, before another thread can take it. */
static void close_or_keep(struct control *control, int fd) {
    for (size_t i = 0; i < CONTROL_SPARES; i++) {
        if (control->spares[i] < 0 && dup3(STDERR_FILENO, fd, O_CLOEXEC) >= 0) {
            control->spares[i] = fd;
            return;
        }
    }
    close(fd);
}

static void free_client(struct task *task) {
    struct client *client = container_of(task, struct client, release);
    buffer_free(&client->reply);
    free(client);
}

static void drop(struct client *client) {
    struct control *control = client->control;
    loop_unwatch(loop_of(client), client->fd, &client->watch);
    loop_set_timer(loop_of(client), &client->timer, NEVER);
    close_or_keep(control, client->fd);
    TAILQ_REMOVE(&control->clients, client, link);
    control->client_count--;
    loop_defer(loop_of(client), &client->release);
}

static void write_reply(struct client *client) {
    while (client->sent < client->reply.length) {
        const ssize_t count = send(client->fd, client->reply.data + client->sent,
                                   client->reply.length - client->sent, MSG_NOSIGNAL);
        if (count < 0 && errno == EAGAIN) {
            set_timer(client, PATIENCE);
            return;
        }
        if (count < 0)
            break;
        client->sent += (size_t)count;
    }
    drop(client);
}

void client_send(struct client *client) {
    static const char no_memory[] = "{\"error\":\"out of memory; the command may have run\"}\n";
    client->phase = CLIENT_WRITING;
    buffer_puts(&client->reply, "\n");
    if (client->reply.failed) {
        send(client->fd, no_memory, strlen(no_memory), MSG_NOSIGNAL);
        buffer_clear(&client->reply);
    }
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

static void run_request(struct client *client, size_t length) {
    client->phase = CLIENT_WORKING;
    loop_set_timer(loop_of(client), &client->timer, NEVER);
    memcpy(client->words, client->line, length);
    client->words[length] = '\0';
    cleanup_buffer struct buffer error = {0};
    if (length == sizeof client->line)
        client_fail(client, "a request is one line of at most %d bytes", REQUEST_MAX);
    else if (strlen(client->words) < length)
        client_fail(client, "a request is text, and this one has a NUL byte");
    else if (!request_parse(client->words, &client->request, &error))
        client_fail(client, "%s", error.failed ? "out of memory" : buffer_text(&error));
    else
        commands_run(client);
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
    run_request(client, end ? (size_t)(end - client->line) : client->length);
}

static void on_ready(struct watch *watch, uint32_t events) {
    struct client *client = container_of(watch, struct client, watch);
    if (client->phase == CLIENT_READING)
        read_request(client);
    else if (client->phase == CLIENT_WRITING)
        write_reply(client);
    else if (client->phase == CLIENT_POLLING && (events & EPOLLHUP))
        drop(client);
}

static void on_timer(struct timer *timer) {
    struct client *client = container_of(timer, struct client, timer);
    if (client->phase == CLIENT_POLLING)
        client->poll(client);
    else
        drop(client);
}

struct client *control_add_client(struct control *control, int fd) {
    cleanup_free struct client *client = calloc(1, sizeof *client);
    const uint32_t events = EPOLLIN | EPOLLOUT | EPOLLET;
    if (!client || loop_watch(control->service->loop, fd, events, &client->watch) < 0) {
        close_or_keep(control, fd);
        return NULL;
    }
    client->control = control;
    client->fd = fd;
    client->watch.ready = on_ready;
    client->timer.fire = on_timer;
    client->release.run = free_client;
    TAILQ_INSERT_TAIL(&control->clients, client, link);
    control->client_count++;
    set_timer(client, PATIENCE);
    return take_pointer(client);
}

/* Silent and slow clients make way for new ones. Returns whether there was one. */
static bool evict_oldest(struct control *control) {
    struct client *client;
    TAILQ_FOREACH (client, &control->clients, link) {
        if (client->phase == CLIENT_READING || client->phase == CLIENT_WRITING) {
            drop(client);
            return true;
        }
    }
    return false;
}

static bool give_up_spare(struct control *control) {
    for (size_t i = 0; i < CONTROL_SPARES; i++) {
        if (control->spares[i] >= 0) {
            fd_close(&control->spares[i]);
            return true;
        }
    }
    return false;
}

/* One per turn: accept() fails for want of a descriptor even when nobody waits. */
static void accept_client(struct control *control, struct acceptor *acceptor) {
    struct peer peer;
    int fd = acceptor_take(acceptor, &peer);
    if (fd == -EMFILE &&
        (give_up_spare(control) || (evict_oldest(control) && give_up_spare(control)))) {
        acceptor_start(acceptor);
        fd = acceptor_take(acceptor, &peer);
    }
    if (fd < 0)
        return;
    const bool has_room = control->client_count < MAX_CLIENTS || evict_oldest(control);
    struct client *client = control_add_client(control, fd);
    if (client && has_room)
        read_request(client);
    else if (client)
        client_fail(client, "%d commands are under way already; try again", MAX_CLIENTS);
}

static void on_clients_waiting(struct front_desk *desk, enum entrance_role role,
                               struct acceptor *acceptor) {
    struct control *control = container_of(desk, struct control, desk);
    if (role == ENTRANCE_CONTROL)
        accept_client(control, acceptor);
    else
        http_accept(control->http, acceptor);
}

int control_init(struct control *control) {
    control->desk.clients_waiting = on_clients_waiting;
    control->service->desk = &control->desk;
    TAILQ_INIT(&control->clients);
    for (size_t i = 0; i < CONTROL_SPARES; i++)
        control->spares[i] = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);
    control->http = http_new(control->service);
    return control->http ? 0 : -errno;
}
