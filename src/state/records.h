/* The binary part of the state: connections and control clients, which are many or not text. */
#pragma once

#include "state/state.h"

/* What records refer to by number. */
struct directory {
    struct service *service;
    struct snapshot **snapshots;
    size_t snapshot_count;
    struct server **servers;
    size_t server_count;
};

/* Returns false if the records are damaged, or memory runs out. */
bool records_restore(const char *data, size_t length, const struct directory *directory,
                     struct restored *restored);
