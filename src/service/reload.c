#include "service/reload.h"

static void record_outcome(struct service *service, bool ok, const char *lines) {
    free(service->reload_error);
    service->reload_error = ok ? NULL : strdup(lines);
    service->last_reload_failed = !ok;
    service->reloads += ok;
    if (service->reloaded)
        service->reloaded(service);
    if (ok) {
        log_lines(LEVEL_INFO, "reload: ", lines);
        log_info(lines[0] ? "reloaded" : "reloaded; nothing has changed");
    } else {
        log_lines(LEVEL_ERROR, "", lines);
        log_error("reload failed; the configuration in force stays");
    }
}

static void finish(struct reload *reload, bool ok) {
    struct service *service = reload->service;
    cleanup_buffer struct buffer lines = reload->lines;
    reload->lines = (struct buffer){0};
    const char *text = ok || lines.length > 0 ? buffer_text(&lines) : "out of memory";
    plan_free(&reload->plan);
    if (!reload->is_dry_run)
        record_outcome(service, ok, text);
    service_end_operation(service);
    reload->done(reload, ok, text);
}

static void on_published(struct change *change) {
    finish(container_of(change, struct reload, change), true);
}

static bool prepare(struct reload *reload) {
    const struct config *before = service_config(reload->service);
    const struct config *after = reload->plan->snapshot->config;
    if (reload->service->is_stopping) {
        buffer_puts(&reload->lines, "the daemon is stopping\n");
        return false;
    }
    if (before->threads.boss != after->threads.boss ||
        before->threads.workers != after->threads.workers) {
        buffer_puts(&reload->lines, "a reload cannot change threads; run upgrade, which keeps "
                                    "every connection\n");
        return false;
    }
    cleanup_buffer struct buffer changes = {0};
    config_diff(before, after, &changes);
    if (changes.failed || plan_prepare(reload->plan, reload->service, &reload->lines) < 0)
        return false;
    buffer_free(&reload->lines);
    reload->lines = changes;
    changes = (struct buffer){0};
    return true;
}

static void on_loaded(struct job *job) {
    struct reload *reload = container_of(job, struct reload, job);
    const bool ok = reload->plan && prepare(reload);
    if (!ok || reload->is_dry_run) {
        finish(reload, ok);
        return;
    }
    reload->change.done = on_published;
    service_publish(reload->service, take_pointer(reload->plan), &reload->change);
}

static void load(struct job *job) {
    struct reload *reload = container_of(job, struct reload, job);
    struct config *config = flags_load_config(reload->flags, &reload->lines);
    if (config)
        reload->plan =
            plan_new(shared_config_new(config), reload->is_dry_run ? PLAN_DRY_RUN : PLAN_SERVE,
                     NULL, &reload->lines);
}

static void on_turn(struct operation *operation) {
    struct reload *reload = container_of(operation, struct reload, operation);
    reload->job = (struct job){.work = load, .done = on_loaded};
    const int result = blocking_submit(reload->service->files, &reload->job, reload->service->loop);
    if (result < 0) {
        buffer_printf(&reload->lines, "cannot start a thread: %s\n", strerror(-result));
        finish(reload, false);
    }
}

void reload_start(struct reload *reload) {
    reload->operation.start = on_turn;
    service_queue_operation(reload->service, &reload->operation);
}
