#include "service/reload.h"

static void finish(struct reload *reload, bool ok) {
    struct service *service = reload->service;
    cleanup_buffer struct buffer changes = reload->changes;
    cleanup_buffer struct buffer errors = reload->errors;
    const char *lines = ok                  ? buffer_text(&changes)
                        : errors.length > 0 ? errors.data
                                            : "out of memory";
    snapshot_free(&reload->snapshot);
    if (!reload->is_dry_run) {
        service_note_reload(service, ok ? NULL : lines);
        if (ok)
            log_lines(LEVEL_INFO, reload->text ? "upgrade: " : "reload: ", lines);
    }
    if (!reload->is_dry_run && !reload->text) {
        service->reloads += ok;
        if (ok) {
            log_info(lines[0] ? "reloaded" : "reloaded; nothing has changed");
        } else {
            log_lines(LEVEL_ERROR, "", lines);
            log_error("reload failed; the configuration in force stays");
        }
    }
    service_end_operation(service);
    reload->done(reload, ok, lines);
}

static void on_published(struct change *change) {
    finish(container_of(change, struct reload, change), true);
}

static int prepare(struct reload *reload) {
    struct service *service = reload->service;
    const struct threads_config *before = &service_config(service)->threads;
    const struct threads_config *after = &reload->snapshot->source->threads;
    if (service->is_stopping)
        return buffer_fail(&reload->errors, -ESHUTDOWN, "the daemon is stopping\n");
    if (!reload->text && (before->boss != after->boss || before->workers != after->workers))
        return invalid(&reload->errors, "a reload cannot change threads; run upgrade, which keeps "
                                        "every connection\n");
    return snapshot_diff(service->snapshot, reload->snapshot, &reload->changes)
               ?: snapshot_prepare(reload->snapshot, service, &reload->errors);
}

static void on_loaded(struct job *job) {
    struct reload *reload = container_of(job, struct reload, job);
    const bool ok = reload->snapshot && prepare(reload) == 0;
    if (!ok || reload->is_dry_run) {
        finish(reload, ok);
        return;
    }
    reload->change.done = on_published;
    service_publish(reload->service, take_pointer(reload->snapshot), &reload->change);
}

static void load(struct job *job) {
    struct reload *reload = container_of(job, struct reload, job);
    struct config *config =
        reload->text ? config_parse(NULL, reload->text, strlen(reload->text), &reload->errors)
                     : flags_load_config(reload->flags, &reload->errors);
    if (config)
        snapshot_load(config, reload->is_dry_run ? FOR_DRY_RUN : FOR_SERVICE, reload->prepared,
                      &reload->snapshot, &reload->errors);
}

static void on_turn(struct operation *operation) {
    struct reload *reload = container_of(operation, struct reload, operation);
    reload->job = (struct job){.work = load, .done = on_loaded};
    const int result = blocking_submit(reload->service->files, &reload->job, reload->service->loop);
    if (result < 0) {
        buffer_printf(&reload->errors, "cannot start a thread: %s\n", strerror(-result));
        finish(reload, false);
    }
}

void reload_start(struct reload *reload) {
    reload->operation.start = on_turn;
    service_queue_operation(reload->service, &reload->operation);
}
