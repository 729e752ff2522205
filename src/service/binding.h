/*
 * The daemon's listening sockets. One is known by the address that was asked for, and it stays
 * open through every reload that asks for that address again. Main loop only.
 */
#pragma once

#include "base/endpoint.h"
#include "base/hash.h"
#include "net/listen.h"

#define BINDING_KEY_MAX (ENDPOINT_TEXT_MAX + 32)

struct binding {
    int fd;
    struct listen_address at; /* with its real port */
    size_t users;
    bool is_inherited; /* from systemd, which makes it a user for good */
    bool is_carried;   /* through an upgrade, which is a user until the new plan is in force */
    bool is_listening;
    bool is_claimed; /* by the entrances that are being prepared, or were last */
    bool is_announced;
    char key[BINDING_KEY_MAX];
    char source[ENDPOINT_TEXT_MAX]; /* the host name or systemd name that led to it, if any */
    char owner[ENDPOINT_TEXT_MAX];  /* the listener that it last served */
    UT_hash_handle hh;
};

struct bindings {
    struct binding *by_key;
};

struct binding *bindings_find(const struct bindings *bindings, const char *key);

/* Takes over `fd` if it succeeds, and counts the caller as a user. Returns NULL with errno set. */
struct binding *bindings_add(struct bindings *bindings, const char *key, int fd);

/* The same for a new socket, which does not listen yet. It may overlap those already here. */
struct binding *bindings_bind(struct bindings *bindings, const char *key,
                              const struct listen_address *at);

/* Returns 0 or -errno. */
int bindings_listen(struct bindings *bindings, struct binding *binding);

/* The last user closes the socket and removes its file. `binding` may be NULL. */
void bindings_put(struct bindings *bindings, struct binding *binding);

bool bindings_have_source(const struct bindings *bindings, const char *source);
