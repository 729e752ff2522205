/*
 * The daemon's listening sockets. One is known by the address that was asked for, and it stays
 * open through every reload that asks for that address again. Main loop only.
 */
#pragma once

#include "connection/listener.h"
#include "listen/socket_file.h"
#include "net/listen.h"

#define SOCKET_KEY_MAX (ENDPOINT_TEXT_MAX + 32)
#define PORT_BUCKETS 4096

/* The upgrade state stores these numbers. */
enum listen_role {
    ROLE_NONE,
    ROLE_LISTENER,
    ROLE_CONTROL,
    ROLE_METRICS,
};

struct listen_options {
    bool freebind;
    struct socket_file file; /* for a Unix socket */
};

struct listen_socket {
    int fd;                   /* -1 in an upgrade's rehearsal, which has none of the daemon's */
    struct listen_address at; /* with its real port */
    size_t users;
    struct listen_options options;
    bool has_any_port; /* it asked for port 0 */
    bool is_inherited; /* from systemd, which makes it a user for good */
    bool is_prebound;  /* for an upgrade's new file; the upgrade is a user until it ends */
    bool is_listening;
    bool has_binding; /* among those that are being prepared, or were last */

    /* What it serves in the configuration in force. */
    enum listen_role role;
    struct listener *listener;
    bool is_announced;    /* one with a role that is not, is hidden behind a wildcard */
    bool continues_range; /* as its binding does */

    char key[SOCKET_KEY_MAX];
    char source[ENDPOINT_TEXT_MAX];         /* systemd's name for it, or its host name in force */
    struct listen_socket *next_with_source; /* for bind.c */
    LIST_ENTRY(listen_socket) port_link;
    UT_hash_handle hh;
};

struct listen_sockets {
    struct listen_socket *by_key;
    LIST_HEAD(, listen_socket) by_port[PORT_BUCKETS];
};

struct listen_socket *listen_sockets_find(const struct listen_sockets *sockets, const char *key);

/*
 * A Unix socket whose file was deleted reaches nobody, so it is replaced. The two exist side by
 * side for a moment, which is why a path has a second key. This gives either key's other one.
 */
const char *listen_socket_other_key(const char *key, char other[static SOCKET_KEY_MAX]);

/* Takes over `fd` if it succeeds, and counts the caller as a user. */
int listen_sockets_add(struct listen_sockets *sockets, const char *key, int fd,
                       struct listen_socket **made);

/* The same for a new socket, which does not listen yet. It may overlap those already here. */
int listen_sockets_bind(struct listen_sockets *sockets, const char *key,
                        const struct listen_address *at, struct listen_options options,
                        struct listen_socket **made);
int listen_sockets_listen(struct listen_sockets *sockets, struct listen_socket *socket);

/* The last user closes the socket and removes its file. `socket` may be NULL. */
void listen_sockets_put(struct listen_sockets *sockets, struct listen_socket *socket);

/* For an upgrade. The rehearsal saves the sockets that the new file adds, and the daemon binds
 * them. */
void listen_sockets_save_new(const struct listen_sockets *sockets, struct state_writer *writer);
int listen_sockets_prebind(struct listen_sockets *sockets, const struct state_reader *verdict,
                           struct buffer *errors);
void listen_sockets_put_prebound(struct listen_sockets *sockets);

/* Restoring touches no descriptor. A socket with a role has no user yet, unless systemd is one. */
void listen_socket_save(const struct listen_socket *socket, struct state_writer *writer);
int listen_socket_restore(struct listen_sockets *sockets, struct state_record record,
                          const struct state_reader *reader, struct listen_socket **made);
