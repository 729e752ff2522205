/*
 * A configuration on its way into service, and then in it. Every step that can fail comes before
 * service_publish(), and freeing the plan undoes them all.
 */
#pragma once

#include "service/entrance.h"
#include "service/snapshot.h"

enum plan_purpose {
    PLAN_CHECK,   /* binds and resolves nothing */
    PLAN_DRY_RUN, /* binds, but does not listen or open the access log */
    PLAN_SERVE,
    PLAN_FALL_BACK, /* it was in service a moment ago, so it goes on whatever happened to its files
                     */
};

struct plan {
    enum plan_purpose purpose;
    struct service *service;
    struct snapshot *snapshot;
    struct entrances entrances;
    struct inlet *inlets; /* for each accepting loop and then the main loop, one per entrance */
    int access_log_fd;
};

#define cleanup_plan cleanup(plan_free)

/*
 * The part that may block, on any thread: names, CA files, the access log. `carried` is the service
 * that an upgrade handed over, whose sockets and log are used as they are; otherwise NULL.
 * Takes over `config` as snapshot_new() does. Returns NULL after appending to `errors`.
 */
struct plan *plan_new(struct shared_config *config, enum plan_purpose purpose,
                      const struct service *carried, struct buffer *errors);

/*
 * The rest, on the main loop: pools, sockets, counters. Returns 0; or, after appending to `errors`,
 * -EINVAL if the settings are at fault and -EIO if the host is.
 */
int plan_prepare(struct plan *plan, struct service *service, struct buffer *errors);

void plan_free(struct plan **plan);
