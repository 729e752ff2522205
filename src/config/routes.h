/*
 * The spellings of a name's routes. In full they are a list of {to, alpn, passthrough}; one route
 * needs no list, and one that has only `to` is written as that key's value.
 */
#pragma once

#include "config/node.h"

/* Whether `node` is a map of a route's keys, and not of a pool's. */
bool node_is_route(const struct node *node);

/* Any of the spellings, written out in full. */
const struct node *routes_expand(struct loader *loader, const struct node *node);

/* Whether there is one route, with nothing but `to`. */
bool routes_are_short(const struct name_routes *routes);

/* Appends them on one line, with their pools by name. */
void routes_format(const struct name_routes *routes, struct buffer *out);

/* Reports routes that no client could take. */
void rule_name_routes(struct loader *loader, const struct node *node, void *field);

/* Reports what the listener's `protocol` and `tls` rule out. Its pools must be linked. */
void routes_check(struct loader *loader, const struct listener_config *listener);
