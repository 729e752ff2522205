/* Applies the configuration file again, all or nothing. Main loop only. */
#pragma once

#include "config/flags.h"
#include "service/publish.h"

struct reload {
    struct service *service;
    const struct flags *flags;
    bool is_dry_run;

    /* For the last step of an upgrade: the file as it was rehearsed. It does not count as a reload.
     */
    const char *text;
    uint64_t digest; /* of the files that gave `text`, or that an automatic reload is for */
    struct prepared *prepared;
    unsigned retries; /* after a failure, with no other reload or upgrade in between */

    bool is_automatic;
    bool is_retry; /* so the same errors are not logged again */

    /* Gets one line per change if `result` is 0, else one per error. The reload may be freed in it.
     */
    void (*done)(struct reload *reload, int result, const char *lines);

    struct operation operation;
    struct job job;
    struct change change;
    int load_result;
    bool is_outdated; /* an automatic one found other files, and leaves no trace */
    struct snapshot *snapshot;
    struct buffer errors;
    struct buffer changes;
};

/* Fill in the fields up to `done`, and zero the rest. A reload's outcome is logged too. */
void reload_start(struct reload *reload);
