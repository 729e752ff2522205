#include "ctl/client.h"

#include <poll.h>
#include <string.h>

#include "base/human.h"
#include "control/location.h"
#include "ctl/page.h"

#define REPLY_MAX (1024 * MIB)
#define WAIT_SLICE_MS 50

int client_set_path(struct client *client, const char *path) {
    /* The daemon's log spells a socket this way, and people paste it. */
    if (strncmp(path, "unix:", strlen("unix:")) == 0)
        path += strlen("unix:");
    if (!*path || strlen(path) >= sizeof client->address.local.sun_path)
        return -EINVAL;
    client->address.local = (struct sockaddr_un){.sun_family = AF_UNIX};
    strcpy(client->address.local.sun_path, path);
    return 0;
}

/* Waits a moment, or until `fd` (which may be -1) is readable. Returns 0 to try again. */
static int wait_briefly(const struct client *client, int fd, nanos deadline) {
    if (clock_now() >= deadline)
        return -ETIMEDOUT;
    poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, WAIT_SLICE_MS);
    return !client->keep_waiting || client->keep_waiting(client->context) ? 0 : -ECANCELED;
}

/* Returns a descriptor or -errno. A full backlog gives EAGAIN, and no event when it has room. */
static int connect_to(const struct client *client, const struct address *address, nanos deadline) {
    cleanup_close int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -errno;
    while (connect(fd, &address->any, address_length(address)) < 0) {
        const int result = errno == EAGAIN ? wait_briefly(client, -1, deadline) : -errno;
        if (result < 0)
            return result;
    }
    return fd_take(&fd);
}

static const char *advice(int error) {
    switch (-error) {
    case ENOENT:
        return "is culvertd running? If it has another control socket, name that with -s PATH";
    case ECONNREFUSED:
        return "nothing listens there: a stale socket of a culvertd that was killed, or no socket";
    case EACCES:
        return "run as root, as the daemon's user, or in the socket's group";
    case EPERM:
        return "its folder must be a real one that only you own and can enter";
    case ECONNRESET:
    case EPIPE:
        return "culvertd hung up before it replied; see its log";
    default:
        return "see culvertd's log";
    }
}

static void explain(const struct client *client, const struct address *address, int error,
                    struct buffer *errors) {
    const char *path = address->local.sun_path;
    if (error == -ETIMEDOUT)
        buffer_printf(errors,
                      "no reply from %s in %s\n  culvertd may be stopped or overloaded, and may "
                      "still act on the request; see its log\n",
                      path, human_seconds(clock_seconds(client->timeout)).text);
    else
        buffer_printf(errors, "cannot reach culvertd at %s: %s\n  %s\n", path, strerror(-error),
                      advice(error));
}

/* The user's daemon, else the service. One that is only slow must not send a kill to the other. */
static int discover(struct client *client, nanos deadline, struct buffer *errors) {
    cleanup_buffer struct buffer first_failure = {0};
    struct address address;
    int fd = control_user_location(&address, false);
    if (fd == 0)
        fd = connect_to(client, &address, deadline);
    if (fd < 0 && fd != -ETIMEDOUT && fd != -ECANCELED) {
        explain(client, &address, fd, &first_failure);
        address.local = (struct sockaddr_un){AF_UNIX, CONTROL_SERVICE_PATH};
        fd = connect_to(client, &address, deadline);
    }
    if (fd < 0) {
        buffer_puts(errors, buffer_text(&first_failure));
        explain(client, &address, fd, errors);
        return fd;
    }
    client->address = address;
    cleanup_page struct page note = {0};
    page_put(&note, STYLE_PLAIN, "culvertctl: using ");
    page_put_lines(&note, address.local.sun_path);
    page_print(&note, stderr);
    return fd;
}

static int exchange(struct client *client, int fd, const char *request, nanos deadline) {
    struct buffer *line = &client->line;
    buffer_clear(line);
    buffer_printf(line, "%s\n", request);
    if (line->failed)
        return -ENOMEM;
    /* A request always fits a new socket. A daemon that has hung up may have said why. */
    if (send(fd, line->data, line->length, MSG_NOSIGNAL) < 0 && errno != EPIPE)
        return -errno;

    buffer_clear(line);
    for (;;) {
        int result = buffer_read(line, fd, REPLY_MAX);
        if (line->length > 0 && line->data[line->length - 1] == '\n')
            return 0;
        if (result != -EAGAIN)
            return result < 0 ? result : -ECONNRESET;
        result = wait_briefly(client, fd, deadline);
        if (result < 0)
            return result;
    }
}

int client_open(struct client *client, const char *request, struct buffer *errors) {
    const nanos deadline = clock_deadline(clock_now(), client->timeout);
    cleanup_close int fd = address_is_unix(&client->address)
                               ? connect_to(client, &client->address, deadline)
                               : discover(client, deadline, errors);
    const int result = fd < 0 ? fd : exchange(client, fd, request, deadline);
    if (result < 0 && address_is_unix(&client->address))
        explain(client, &client->address, result, errors);
    return result ?: fd_take(&fd);
}

int client_fetch(struct client *client, const char *request, struct buffer *errors) {
    cleanup_close int fd = client_open(client, request, errors);
    return MIN(fd, 0);
}

int client_parse(const struct client *client, json_t **reply, struct buffer *errors) {
    *reply = json_loadb(client->line.data, client->line.length, 0, NULL);
    if (json_is_object(*reply))
        return 0;
    json_decrefp(reply);
    return buffer_fail(errors, -EBADMSG,
                       "cannot read the reply from %s: is that culvertd's socket?\n",
                       client->address.local.sun_path);
}

int client_ask(struct client *client, const char *request, json_t **reply, struct buffer *errors) {
    *reply = NULL;
    const int result = client_fetch(client, request, errors) ?: client_parse(client, reply, errors);
    const char *refusal = json_string_value(json_object_get(*reply, "error"));
    if (!refusal)
        return result;
    buffer_printf(errors, "%s\n", refusal);
    json_decrefp(reply);
    return -EREMOTEIO;
}
