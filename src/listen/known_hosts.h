/*
 * The addresses that listeners' host names stand for, so that an upgrade looks up only new names,
 * and those only in its rehearsal. A table is NULL while it is empty.
 */
#pragma once

#include "listen/binding.h"

struct known_host;

/* From the sockets of the configuration in force. */
int known_hosts_add_sockets(struct known_host **hosts, const struct listen_sockets *sockets);

/* As bindings_add_endpoint(), which it leaves all to but the names in `hosts`. */
int known_hosts_add_bindings(const struct known_host *hosts, struct bindings *bindings,
                             struct binding binding, struct buffer *errors);

/* The rehearsal saves the names of the new file's bindings in its verdict. */
void known_hosts_save(const struct bindings *bindings, struct state_writer *writer);
int known_hosts_restore(struct known_host **hosts, const struct state_reader *verdict);

void known_hosts_clear(struct known_host **hosts);
