/* A config with several owners, all on one thread. */
#pragma once

#include "config/config.h"

struct shared_config {
    struct config *config;
    size_t owners;
};

/* Takes over `config`, even if it fails. Returns NULL when out of memory. */
static inline struct shared_config *shared_config_new(struct config *config) {
    struct shared_config *shared = malloc(sizeof *shared);
    if (shared)
        *shared = (struct shared_config){.config = config, .owners = 1};
    else
        config_free(&config);
    return shared;
}

static inline struct shared_config *shared_config_ref(struct shared_config *shared) {
    shared->owners++;
    return shared;
}

static inline void shared_config_unref(struct shared_config *shared) {
    if (!shared || --shared->owners > 0)
        return;
    config_free(&shared->config);
    free(shared);
}
