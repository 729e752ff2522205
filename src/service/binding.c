#include "service/binding.h"

#include <errno.h>
#include <stdio.h>

struct binding *bindings_find(const struct bindings *bindings, const char *key) {
    struct binding *binding;
    HASH_FIND_STR(bindings->by_key, key, binding);
    return binding;
}

struct binding *bindings_add(struct bindings *bindings, const char *key, int fd) {
    cleanup_free struct binding *binding = calloc(1, sizeof *binding);
    if (!binding || listen_describe(fd, &binding->at) < 0)
        return NULL;
    binding->fd = fd;
    binding->users = 1;
    snprintf(binding->key, sizeof binding->key, "%s", key);
    HASH_ADD_STR(bindings->by_key, key, binding);
    return hash_added(binding) ? take_pointer(binding) : NULL;
}

/*
 * Widening 127.0.0.1:80 to :80 needs both sockets at once, or clients would be refused in between.
 * The kernel allows that only while both have SO_REUSEPORT, so they have it for just that moment:
 * left on, it would let a second daemon take half of the clients. Returns whether any overlap.
 */
static bool share_overlapping(const struct bindings *bindings, const struct listen_address *at,
                              bool share) {
    bool found = false;
    hash_for_each (other, bindings->by_key) {
        if (other->is_inherited || address_is_unix(&at->address) ||
            !listen_overlaps(&other->at, at))
            continue;
        listen_share(other->fd, share);
        found = true;
    }
    return found;
}

static int bind_socket(const struct bindings *bindings, const struct listen_address *at) {
    int fd = listen_bind(at, false);
    if (fd == -EADDRINUSE && share_overlapping(bindings, at, true)) {
        fd = listen_bind(at, true);
        share_overlapping(bindings, at, false);
        if (fd >= 0)
            listen_share(fd, false);
    }
    return fd;
}

struct binding *bindings_bind(struct bindings *bindings, const char *key,
                              const struct listen_address *at) {
    const int fd = bind_socket(bindings, at);
    struct binding *binding = fd < 0 ? NULL : bindings_add(bindings, key, fd);
    if (binding)
        return binding;
    if (fd >= 0) {
        close(fd);
        listen_remove_file(&at->address);
    }
    errno = fd < 0 ? -fd : ENOMEM;
    return NULL;
}

int bindings_listen(struct bindings *bindings, struct binding *binding) {
    int result = listen_start(binding->fd);
    if (result == -EADDRINUSE) {
        share_overlapping(bindings, &binding->at, true);
        result = listen_start(binding->fd);
        share_overlapping(bindings, &binding->at, false);
    }
    binding->is_listening = result == 0;
    return result;
}

void bindings_put(struct bindings *bindings, struct binding *binding) {
    if (!binding || --binding->users > 0)
        return;
    close(binding->fd);
    listen_remove_file(&binding->at.address);
    HASH_DEL(bindings->by_key, binding);
    free(binding);
}

bool bindings_have_source(const struct bindings *bindings, const char *source) {
    hash_for_each (binding, bindings->by_key)
        if (strcmp(binding->source, source) == 0)
            return true;
    return false;
}
