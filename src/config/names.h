/* A hash table from names to things that it does not own. It keeps its own copy of each name. */
#pragma once

#include "base/util.h"

struct names {
    struct name_entry *entries;
    bool *failed; /* set when memory runs out, which loses the entry being added */
};

#define NAMES(variable, flag) cleanup(names_free) struct names variable = {.failed = (flag)}

void names_free(struct names *names);

/* What is filed under `name`, or NULL. */
void *names_find(const struct names *names, const char *name);

/* Files `value` and returns NULL if the name is new. Otherwise returns what it already has. */
const void *names_add(struct names *names, const char *name, const void *value);

/* Files `value`, in place of anything that was there. */
void names_set(struct names *names, const char *name, const void *value);
