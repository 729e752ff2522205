/* Gives a configuration's bindings their sockets, keeping those that are open already. */
#pragma once

#include "listen/binding.h"

/* The first gives each binding a socket, old or new, and the second makes the new ones listen. */
int bind_sockets(struct bindings *bindings, struct listen_sockets *sockets, struct buffer *errors);
int bind_listen(struct bindings *bindings, struct listen_sockets *sockets, struct buffer *errors);

/* How many of the bindings have no socket to go on with. */
size_t bind_count_new(const struct bindings *bindings, const struct listen_sockets *sockets);

/* Gives the sockets their roles, options and files' modes, and logs new addresses. */
void bind_activate(const struct bindings *bindings, struct listen_sockets *sockets);
