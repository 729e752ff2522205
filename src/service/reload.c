#include "service/reload.h"

static void finish(struct reload *reload, int result) {
    const bool ok = result == 0;
    struct service *service = reload->service;
    cleanup_buffer struct buffer changes = reload->changes;
    cleanup_buffer struct buffer errors = reload->errors;
    const char *lines = ok                  ? buffer_text(&changes)
                        : errors.length > 0 ? errors.data
                                            : "out of memory";
    snapshot_free(&reload->snapshot);
    const bool is_repeated = !ok && reload->is_retry && service->reload_error &&
                             strcmp(lines, service->reload_error) == 0;
    const bool counts = !reload->is_dry_run && !reload->is_outdated && !is_repeated;
    if (counts) {
        service_note_reload(service, ok ? NULL : lines);
        if (ok)
            log_lines(LEVEL_INFO, reload->text ? "upgrade: " : "reload: ", lines);
    }
    if (counts && !reload->text) {
        service->reloads += ok;
        if (ok) {
            log_info(lines[0] ? "reloaded" : "reloaded; nothing has changed");
        } else {
            log_lines(LEVEL_ERROR, "", lines);
            log_error("reload failed; the configuration in force stays");
        }
    }
    service_end_operation(service);
    reload->done(reload, result, lines);
}

static void on_published(struct change *change) {
    finish(container_of(change, struct reload, change), 0);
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

static struct config *load_files(struct reload *reload) {
    cleanup(inputs_free) struct inputs inputs = {.only_regular = reload->is_automatic};
    struct config *config = flags_load_config(reload->flags, &inputs, &reload->errors);
    reload->is_outdated = reload->is_automatic && inputs_digest(&inputs) != reload->digest;
    reload->digest = inputs_digest(&inputs);
    if (reload->is_outdated)
        config_free(&config);
    return config;
}

static void load(struct job *job) {
    struct reload *reload = container_of(job, struct reload, job);
    struct config *config =
        reload->text ? config_parse(NULL, reload->text, strlen(reload->text), &reload->errors)
                     : load_files(reload);
    const enum snapshot_purpose purpose = reload->is_dry_run ? FOR_DRY_RUN : FOR_SERVICE;
    reload->load_result = config
                              ? snapshot_load(config, purpose, reload->service->snapshot,
                                              reload->prepared, &reload->snapshot, &reload->errors)
                              : -EINVAL;
}

static int submit_load(struct reload *reload) {
    const int result = blocking_submit(reload->service->files, &reload->job, reload->service->loop);
    return result == 0 ? 0
                       : buffer_fail(&reload->errors, result, "cannot start a thread: %s\n",
                                     strerror(-result));
}

static void retry_or_finish(struct reload *reload, int error) {
    for (; error < 0 && reload->retries > 0; reload->retries--) {
        snapshot_free(&reload->snapshot);
        buffer_free(&reload->errors);
        buffer_free(&reload->changes);
        error = submit_load(reload);
    }
    if (error < 0)
        finish(reload, error);
}

static void on_loaded(struct job *job) {
    struct reload *reload = container_of(job, struct reload, job);
    const int result = reload->load_result ?: prepare(reload);
    if (result < 0) {
        retry_or_finish(reload, result);
    } else if (reload->is_dry_run) {
        finish(reload, 0);
    } else {
        reload->service->config_digest = reload->digest;
        reload->service->is_config_stale = false;
        reload->change.done = on_published;
        service_publish(reload->service, take_pointer(reload->snapshot), &reload->change);
    }
}

static void on_turn(struct operation *operation) {
    struct reload *reload = container_of(operation, struct reload, operation);
    reload->job = (struct job){.work = load, .done = on_loaded};
    const int result = submit_load(reload);
    if (result < 0)
        retry_or_finish(reload, result);
}

void reload_start(struct reload *reload) {
    reload->operation.start = on_turn;
    service_queue_operation(reload->service, &reload->operation);
}
