/* Applies the configuration file again, all or nothing. Main loop only. */
#pragma once

#include "config/flags.h"
#include "service/change.h"

struct reload {
    struct service *service;
    const struct flags *flags;
    bool is_dry_run;

    /* Gets one line per change if `ok`, else one per error. The reload may be freed in it. */
    void (*done)(struct reload *reload, bool ok, const char *lines);

    struct operation operation;
    struct job job;
    struct change change;
    struct plan *plan;
    struct buffer lines;
};

/* Fill in the first four fields, and zero the rest. The outcome is logged too. */
void reload_start(struct reload *reload);
