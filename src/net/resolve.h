/* Questions about names and this host's addresses. */
#pragma once

#include "base/endpoint.h"

struct address_list {
    struct address *items; /* freed with free() */
    size_t count;
};

/*
 * Every address of a host, sorted and without repeats. It blocks, so no loop may call it. Returns
 * NULL, or a constant text that says why there is none.
 */
const char *resolve_host(const struct endpoint *host, struct address_list *answer);

/* The addresses of this host's interfaces, with port 0. Returns 0 or -errno. */
int resolve_local(struct address_list *answer);
