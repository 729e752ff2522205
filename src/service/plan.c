#include "service/plan.h"

#include <errno.h>
#include <stdio.h>

#include "base/log_file.h"
#include "base/memory.h"
#include "base/sink.h"
#include "service/claim.h"
#include "service/cycles.h"
#include "service/inherit.h"
#include "service/service.h"

static int out_of_memory(struct buffer *errors) {
    buffer_puts(errors, "out of memory\n");
    return -EIO;
}

static bool is_log_carried(const struct service *carried, const char *destination) {
    const char *before = carried ? TAILQ_FIRST(&carried->snapshots)->config->log.access : NULL;
    return before && carried->access_sink && strcmp(before, destination) == 0;
}

static bool open_access_log(struct plan *plan, const struct service *carried,
                            struct buffer *errors) {
    const char *destination = plan->snapshot->config->log.access;
    if (!destination || plan->purpose == PLAN_CHECK || is_log_carried(carried, destination))
        return true;
    const int result = plan->purpose == PLAN_DRY_RUN
                           ? log_file_check(destination)
                           : (plan->access_log_fd = log_file_open(destination));
    if (result < 0)
        buffer_printf(errors, "cannot open the access log %s: %s\n", destination,
                      strerror(-result));
    return result >= 0;
}

static bool add_entrance(struct plan *plan, const struct entrance *entrance,
                         const struct service *carried, struct buffer *errors) {
    char source[ENDPOINT_TEXT_MAX];
    const enum endpoint_kind kind = entrance->endpoint->kind;
    const bool is_name = kind == ENDPOINT_HOST || kind == ENDPOINT_SYSTEMD;
    if (is_name && plan->purpose == PLAN_CHECK)
        return true;
    if (kind == ENDPOINT_SYSTEMD ||
        (is_name && carried &&
         bindings_have_source(&carried->bindings, endpoint_format(entrance->endpoint, source))))
        return entrances_add(&plan->entrances, *entrance, (struct listen_address){0}, errors);
    return entrances_add_endpoint(&plan->entrances, entrance, errors);
}

static bool add_entrances(struct plan *plan, const struct service *carried, struct buffer *errors) {
    const struct config *config = plan->snapshot->config;
    bool ok = true;
    for (size_t i = 0; i < config->listener_count; i++) {
        for (size_t j = 0; j < config->listeners[i].listen_count; j++) {
            const struct listen_config *listen = &config->listeners[i].listen[j];
            const struct entrance entrance = {.role = ENTRANCE_LISTENER,
                                              .listener = &plan->snapshot->listeners[i],
                                              .endpoint = &listen->address,
                                              .origin = listen->origin};
            ok &= add_entrance(plan, &entrance, carried, errors);
        }
    }
    const struct entrance metrics = {.role = ENTRANCE_METRICS, .endpoint = &config->metrics};
    if (config->metrics.kind != ENDPOINT_UNSET)
        ok &= add_entrance(plan, &metrics, carried, errors);
    return ok;
}

static bool check_io_uring(const struct plan *plan, struct buffer *errors) {
    if (plan->snapshot->config->tuning.io_uring != FEATURE_ON || plan->purpose == PLAN_CHECK ||
        plan->purpose == PLAN_FALL_BACK)
        return true;
    struct batch batch = {};
    const int result = batch_open_ring(&batch);
    batch_close_ring(&batch);
    if (result < 0)
        buffer_printf(errors, "tuning.io_uring is on, but io_uring is not available: %s\n",
                      strerror(-result));
    return result == 0;
}

struct plan *plan_new(struct shared_config *config, enum plan_purpose purpose,
                      const struct service *carried, struct buffer *errors) {
    struct snapshot *snapshot = snapshot_new(config);
    cleanup_plan struct plan *plan = snapshot ? calloc(1, sizeof *plan) : NULL;
    if (!plan) {
        snapshot_free(snapshot);
        out_of_memory(errors);
        return NULL;
    }
    *plan = (struct plan){.purpose = purpose, .snapshot = snapshot, .access_log_fd = -1};
    bool ok = snapshot_load_tls(snapshot, errors) || purpose == PLAN_FALL_BACK;
    ok &= add_entrances(plan, carried, errors);
    ok &= check_io_uring(plan, errors);
    return ok && open_access_log(plan, carried, errors) ? take_pointer(plan) : NULL;
}

static bool add_control_entrance(struct plan *plan, struct buffer *errors) {
    const char *path = plan->snapshot->config->control;
    struct entrance entrance = {.role = ENTRANCE_CONTROL, .is_optional = !path};
    struct address *address = &entrance.at.address;
    if (path) {
        address->local.sun_family = AF_UNIX;
        snprintf(address->local.sun_path, sizeof address->local.sun_path, "%s", path);
    } else if (plan->service->locate_control) {
        plan->service->locate_control(address);
    }
    return !address_is_unix(address) ||
           entrances_add(&plan->entrances, entrance, entrance.at, errors);
}

/* A name that loops is only taken out of service, like any other that resolves badly. */
static bool refuse_cycles(const struct plan *plan, struct buffer *errors) {
    const struct snapshot *snapshot = plan->snapshot;
    cycles_mark(&plan->entrances, snapshot->pools, snapshot->config->pool_count);
    for (size_t i = 0; i < snapshot->config->pool_count && plan->purpose != PLAN_FALL_BACK; i++) {
        const struct roster *roster = pool_roster(snapshot->pools[i]);
        for (const struct member *member = roster->members;
             member < roster->members + roster->count; member++) {
            if (!member->looping || member->lookup)
                continue;
            config_error(errors, &member->config->origin,
                         "proxy loop: server %s is this daemon's own listener, and leads back to "
                         "pool %s",
                         member->server->label, snapshot->pools[i]->name);
            return false;
        }
    }
    return true;
}

static bool start_access_sink(struct plan *plan) {
    struct service *service = plan->service;
    if (plan->access_log_fd < 0 || service->access_sink)
        return true;
    service->access_sink = sink_new(plan->access_log_fd, "access-log");
    if (service->access_sink)
        plan->access_log_fd = -1;
    return service->access_sink != NULL;
}

int plan_prepare(struct plan *plan, struct service *service, struct buffer *errors) {
    plan->service = service;
    if (snapshot_stage(plan->snapshot, service) < 0)
        return out_of_memory(errors);
    if (!add_control_entrance(plan, errors))
        return -EIO;
    if (plan->purpose != PLAN_CHECK && !claim_sockets(&plan->entrances, &service->bindings, errors))
        return -EIO;
    if (!entrances_index(&plan->entrances, errors))
        return -EIO;
    if (!refuse_cycles(plan, errors))
        return -EINVAL;
    if (plan->purpose < PLAN_SERVE)
        return 0;

    const size_t inlet_count = (service->boss_count + 1) * plan->entrances.count;
    plan->inlets = alloc_array(inlet_count, sizeof plan->inlets[0]);
    if (!plan->inlets || !inherit_accounts(plan) || !start_access_sink(plan))
        return out_of_memory(errors);
    /* Last, so that no client connects to a socket that a failure then takes away. */
    return claim_listen(&plan->entrances, &service->bindings, errors) ? 0 : -EIO;
}

void plan_free(struct plan **plan_pointer) {
    struct plan *plan = take_pointer(*plan_pointer);
    if (!plan)
        return;
    entrances_clear(&plan->entrances, plan->service ? &plan->service->bindings : NULL);
    if (plan->snapshot->generation > 0)
        lease_release(&plan->snapshot->lease);
    else
        snapshot_free(plan->snapshot);
    fd_close(&plan->access_log_fd);
    free(plan->inlets);
    free(plan);
}
