#include "listen/listen_socket.h"

#include <stdio.h>

#define REPLACEMENT_SUFFIX " #2"

struct listen_socket *listen_sockets_find(const struct listen_sockets *sockets, const char *key) {
    struct listen_socket *socket;
    HASH_FIND_STR(sockets->by_key, key, socket);
    return socket;
}

const char *listen_socket_other_key(const char *key, char other[static SOCKET_KEY_MAX]) {
    const size_t stem = strlen(key) - MIN(strlen(key), strlen(REPLACEMENT_SUFFIX));
    if (strcmp(key + stem, REPLACEMENT_SUFFIX) == 0)
        snprintf(other, SOCKET_KEY_MAX, "%.*s", (int)stem, key);
    else
        snprintf(other, SOCKET_KEY_MAX, "%.200s" REPLACEMENT_SUFFIX, key);
    return other;
}

static size_t bucket_of(const struct listen_address *at) {
    return address_port(&at->address) % PORT_BUCKETS;
}

static int insert(struct listen_sockets *sockets, const struct listen_socket *values,
                  struct listen_socket **made) {
    cleanup_free struct listen_socket *socket = malloc(sizeof *socket);
    if (!socket)
        return -ENOMEM;
    *socket = *values;
    HASH_ADD_STR(sockets->by_key, key, socket);
    if (!hash_added(socket))
        return -ENOMEM;
    LIST_INSERT_HEAD(&sockets->by_port[bucket_of(&socket->at)], socket, port_link);
    *made = take_pointer(socket);
    return 0;
}

int listen_sockets_add(struct listen_sockets *sockets, const char *key, int fd,
                       struct listen_socket **made) {
    struct listen_socket socket = {.fd = fd, .users = 1};
    snprintf(socket.key, sizeof socket.key, "%s", key);
    return listen_describe(fd, &socket.at) ?: insert(sockets, &socket, made);
}

/*
 * Widening 127.0.0.1:80 to :80 needs both sockets at once, or clients would be refused in between.
 * The kernel allows that only while both have SO_REUSEPORT, so they have it for just that moment:
 * left on, it would let a second daemon take half of the clients. Returns one that overlaps.
 */
static const struct listen_socket *share_overlapping(const struct listen_sockets *sockets,
                                                     const struct listen_address *at, bool share) {
    const struct listen_socket *found = NULL, *other;
    LIST_FOREACH (other, &sockets->by_port[bucket_of(at)], port_link) {
        if (other->is_inherited || address_is_unix(&at->address) ||
            !listen_overlaps(&other->at, at))
            continue;
        listen_share(other->fd, share);
        found = other;
    }
    return found;
}

int listen_sockets_bind(struct listen_sockets *sockets, const char *key,
                        const struct listen_address *at, struct listen_options options,
                        struct listen_socket **made) {
    const unsigned flags = options.freebind ? LISTEN_FREEBIND : 0;
    struct listen_socket socket = {.fd = listen_bind(at, flags),
                                   .at = *at,
                                   .users = 1,
                                   .options = options,
                                   .has_any_port = address_port(&at->address) == 0};
    snprintf(socket.key, sizeof socket.key, "%s", key);
    const struct listen_socket *own =
        socket.fd == -EADDRINUSE ? share_overlapping(sockets, at, true) : NULL;
    if (own && own->fd < 0) { /* a rehearsal cannot try this one; the daemon will */
        socket.fd = -1;
        return insert(sockets, &socket, made);
    }
    if (own) {
        socket.fd = listen_bind(at, flags | LISTEN_SHARE);
        share_overlapping(sockets, at, false);
        listen_share(socket.fd, false);
    }
    if (socket.fd < 0)
        return socket.fd;
    int result = address_is_unix(&at->address)
                     ? socket_file_change(at->address.local.sun_path, NEW_SOCKET_FILE, options.file)
                     : 0;
    result = result ?: listen_describe(socket.fd, &socket.at) ?: insert(sockets, &socket, made);
    if (result < 0) {
        close(socket.fd);
        listen_remove_file(&at->address);
    }
    return result;
}

int listen_sockets_listen(struct listen_sockets *sockets, struct listen_socket *socket) {
    int result = listen_start(socket->fd);
    if (result == -EADDRINUSE) {
        share_overlapping(sockets, &socket->at, true);
        result = listen_start(socket->fd);
        share_overlapping(sockets, &socket->at, false);
    }
    socket->is_listening = result == 0;
    return result;
}

void listen_sockets_put(struct listen_sockets *sockets, struct listen_socket *socket) {
    if (!socket || --socket->users > 0)
        return;
    fd_close(&socket->fd);
    /* Once it is replaced, the file is its replacement's, which would take the test for a client.
     */
    char key[SOCKET_KEY_MAX];
    const struct listen_socket *other =
        listen_sockets_find(sockets, listen_socket_other_key(socket->key, key));
    if (!other || !socket->is_announced)
        listen_remove_file(&socket->at.address);
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a table with an item is not empty */
    HASH_DEL(sockets->by_key, socket);
    LIST_REMOVE(socket, port_link);
    free(socket);
}

#define OBJECT struct listen_socket
static const struct state_field socket_fields[] = {
    STATE_FD(3, fd),
    STATE_TEXT(4, key),
    STATE_TEXT(5, source),
    STATE_ENUM(6, role, ROLE_METRICS),
    STATE_FLAG(7, is_inherited),
    STATE_FLAG(8, is_listening),
    STATE_FLAG(9, is_announced),
    STATE_NUMBER(10, options.file.mode),
    STATE_NUMBER(11, options.file.group),
    STATE_FLAG(12, options.freebind),
    STATE_FLAG(13, continues_range),
    {0},
};
#undef OBJECT

enum {
    TAG_ADDRESS = 1,
    TAG_LISTENER = 2
};

void listen_socket_save(const struct listen_socket *socket, struct state_writer *writer) {
    char address[ADDRESS_TEXT_MAX];
    const size_t record = state_begin(writer, STATE_SOCKET);
    state_put_text(writer, TAG_ADDRESS, listen_format(&socket->at, address));
    state_put_number(writer, TAG_LISTENER, socket->listener ? socket->listener->number : 0);
    state_put_fields(writer, socket_fields, socket);
    state_end(writer, record);
}

/* An address that cannot be parsed, as one that systemd gave may be, stays unset. */
static int read_socket(struct state_record record, struct listen_socket *socket) {
    static const struct ip any;
    *socket = (struct listen_socket){.fd = -1, .options.file.group = DEFAULT_GROUP};
    struct endpoint endpoint;
    if (endpoint_parse(state_text(state_find(record, TAG_ADDRESS)) ?: "", &endpoint, NULL) == 0)
        socket->at = endpoint.kind == ENDPOINT_ANY
                         ? (struct listen_address){address_from_ip(&any, endpoint.port), true}
                         : (struct listen_address){endpoint.address, false};
    return state_get_fields(record, socket_fields, socket);
}

int listen_socket_restore(struct listen_sockets *sockets, struct state_record record,
                          const struct state_reader *reader, struct listen_socket **made) {
    struct listen_socket socket;
    if (read_socket(record, &socket) < 0 || listen_sockets_find(sockets, socket.key))
        return -EBADMSG;
    socket.listener =
        state_object(reader, STATE_LISTENER, state_number(state_find(record, TAG_LISTENER)));
    if ((socket.role == ROLE_LISTENER) != (socket.listener != NULL) ||
        (socket.listener && socket.listener->terms->stats->listener != socket.listener))
        return -EBADMSG;
    if (socket.options.file.mode == 0) /* version 1 leaves it out */
        socket.options.file.mode = socket.role == ROLE_CONTROL ? GROUP_MODE : OPEN_MODE;
    socket.is_prebound = socket.role == ROLE_NONE && !socket.is_inherited;
    socket.users = socket.is_prebound || socket.is_inherited;
    if (reader->is_rehearsal)
        socket.fd = -1;
    else /* this has the real port, which version 1 leaves out */
        listen_describe(socket.fd, &socket.at);
    return insert(sockets, &socket, made);
}

void listen_sockets_save_new(const struct listen_sockets *sockets, struct state_writer *writer) {
    hash_for_each (socket, sockets->by_key) {
        if (socket->role != ROLE_NONE || socket->is_inherited)
            continue;
        struct listen_socket wanted = *socket;
        wanted.fd = -1;
        if (socket->has_any_port)
            wanted.at.address = address_with_port(&socket->at.address, 0);
        listen_socket_save(&wanted, writer);
    }
}

int listen_sockets_prebind(struct listen_sockets *sockets, const struct state_reader *verdict,
                           struct buffer *errors) {
    state_for_each_record (record, verdict, STATE_SOCKET) {
        struct listen_socket wanted, *socket;
        char address[ADDRESS_TEXT_MAX];
        int result = read_socket(record, &wanted);
        if (result == 0 && listen_sockets_find(sockets, wanted.key))
            result = -EADDRINUSE;
        result =
            result ?: listen_sockets_bind(sockets, wanted.key, &wanted.at, wanted.options, &socket);
        if (result != 0)
            return buffer_fail(errors, result, "cannot listen on %s: %s",
                               listen_format(&wanted.at, address),
                               listen_error_text(-result, &wanted.at));
        socket->is_prebound = true;
    }
    return 0;
}

void listen_sockets_put_prebound(struct listen_sockets *sockets) {
    struct listen_socket *socket, *next;
    HASH_ITER (hh, sockets->by_key, socket, next) {
        if (socket->is_prebound) {
            socket->is_prebound = false;
            listen_sockets_put(sockets, socket);
        }
    }
}
