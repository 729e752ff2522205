/* Loads the BPF program that is built into this one, and attaches it. It takes CAP_BPF. */
#pragma once

#include "base/buffer.h"
#include "offload/message.h"

enum hook {
    HOOK_INGRESS,
    HOOK_EGRESS,
    HOOK_COUNT,
};

/* It stays loaded as long as the process lasts. */
struct program {
    int hooks[HOOK_COUNT];
    int maps[MAP_COUNT];
};

/* With `maps`, which may be NULL, it takes over that table instead of making an empty one. */
int program_load(struct program *program, const struct offload_parameters *parameters,
                 const int *maps, struct buffer *errors);

/* Returns a descriptor that keeps the hook attached, or -errno. It takes CAP_NET_ADMIN. */
int program_attach(const struct program *program, enum hook hook, unsigned ifindex);
