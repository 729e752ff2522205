/* The addresses that one configuration listens on, each with what it serves and its socket. */
#pragma once

#include "listen/listen_socket.h"

struct binding {
    enum listen_role role;
    struct listener *listener; /* for ROLE_LISTENER */
    struct listen_address at;  /* unset while it stands for systemd's sockets of a name */
    bool is_hidden;            /* an older, narrower socket that a wildcard covers */
    bool continues_range;      /* it is the next port after the binding before it */
    struct listen_socket *socket;

    /* Only until the configuration is in force. */
    const struct endpoint *endpoint; /* as it was written; NULL for the control socket */
    size_t position;                 /* in its listener's `listen` */
    struct origin origin;
    bool is_optional;
    bool freebind;
    gid_t group; /* if its listener names one */
};

/* A listener's bindings stand together, in the listeners' order; hidden ones come last. */
struct bindings {
    struct binding *items;
    size_t count;
    size_t capacity;
    struct port_entry {
        uint16_t port;
        size_t position;
    } * by_port;
    size_t indexed;
    bool has_sockets; /* an upgrade has bound them all; one whose file has gone since is kept */
};

/* The host name and port that it was written as; "" if it has none, or is hidden. */
const char *binding_host_name(const struct binding *binding, char text[static ENDPOINT_TEXT_MAX]);

/* How many bindings, from `first` on and before `end`, are one port range; 1 for a lone address. */
size_t binding_span(const struct binding *first, const struct binding *end);

/* Like listen_format(), for that many: "*:8000-8010". */
const char *binding_format(const struct binding *first, size_t span,
                           char text[static ADDRESS_TEXT_MAX]);

/* With a `socket`, it counts as a user of that. */
int bindings_add(struct bindings *bindings, const struct binding *binding);

/* Adds `binding.at` once for each port of `binding.endpoint`. */
int bindings_add_ports(struct bindings *bindings, struct binding binding);

/* Adds the addresses that `binding.endpoint` stands for. It blocks on a host name. */
int bindings_add_endpoint(struct bindings *bindings, struct binding binding, struct buffer *errors);

/*
 * Gives the bindings their listeners' `freebind` and `unix.group`, whose look-up blocks. With
 * `will_bind`, it also refuses a group that this process cannot give its files to.
 */
int bindings_set_options(struct bindings *bindings, bool will_bind, struct buffer *errors);

/* Makes bindings_find() know those that are there now. */
int bindings_index(struct bindings *bindings);

/* The listener's binding that covers `address`, or NULL. */
const struct binding *bindings_find(const struct bindings *bindings, const struct address *address);

/* Lets go of the listeners' sockets, or of all. */
void bindings_close_listeners(struct bindings *bindings, struct listen_sockets *sockets);
void bindings_clear(struct bindings *bindings, struct listen_sockets *sockets);

/* All the sockets, and with them the bindings in force. Nothing is bound or resolved. */
void bindings_save(const struct bindings *bindings, const struct listen_sockets *sockets,
                   struct state_writer *writer);
int bindings_restore(struct bindings *bindings, struct listen_sockets *sockets,
                     const struct state_reader *reader);
