/* Questions about names and this host's addresses. */
#pragma once

#include "base/buffer.h"
#include "base/endpoint.h"

struct address_list {
    struct address *items; /* freed with free() */
    size_t count;
};

/*
 * Every address of a host, sorted and without repeats. It blocks, so no loop may call it. Without
 * an answer, it appends the reason to `errors`; -ENOENT means that there is no such host.
 */
int resolve_host(const struct endpoint *host, struct address_list *answer, struct buffer *errors);

/* The addresses of this host's interfaces, with port 0. Returns 0 or -errno. */
int resolve_local(struct address_list *answer);
