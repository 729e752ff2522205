#include "service/config_watch.h"

/* A change is seen by one round and confirmed by the next, and must be in force within 3 s. */
#define INTERVAL SECOND

/* A refusal may pass with no change to the files: a port comes free, or a certificate arrives. */
#define RETRY_INTERVAL (10 * SECOND)

static void begin_round(struct file_poll *poll) {
    struct config_watch *watch = container_of(poll, struct config_watch, poll);
    watch->in_force = watch->service->config_digest;
    watch->is_automatic = service_config(watch->service)->reload == RELOAD_AUTO;
    watch->is_settled = false;
}

static void follow_writers(struct config_watch *watch) {
    if (!watch->is_automatic || watch->follows_inputs || inputs_digest(&watch->inputs) == 0)
        return;
    watch->follows_inputs = true;
    const int result = writers_follow(&watch->writers, &watch->inputs);
    if (result < 0)
        log_warning("reload: auto cannot tell whether a file is still being written; inotify: %s",
                    strerror(-result));
}

static void look_at_files(struct file_poll *poll) {
    struct config_watch *watch = container_of(poll, struct config_watch, poll);
    const uint64_t before = inputs_digest(&watch->inputs);
    if (before == watch->in_force) /* a broken main file hides its includes, which still count */
        writers_prune(&watch->writers);
    writers_update(&watch->writers, &watch->inputs);
    if (before == 0 || inputs_may_have_changed(&watch->inputs)) {
        struct inputs inputs = {.only_regular = true};
        flags_read_files(watch->flags, &inputs);
        inputs_free(&watch->inputs);
        watch->inputs = inputs;
        watch->follows_inputs = false;
    }
    follow_writers(watch);

    const uint64_t digest = inputs_digest(&watch->inputs);
    if (!watch->is_automatic || digest != before)
        return;
    const char *open = NULL;
    if (digest == watch->in_force)
        writers_reset(&watch->writers, &watch->inputs);
    else
        open = writers_find(&watch->writers, &watch->inputs);
    if (open && !watch->awaits_writer)
        log_info("the reload waits until %s is closed by the program that writes it", open);
    watch->awaits_writer = open != NULL;
    watch->is_settled = !open;
}

static void on_reloaded(struct reload *reload, int result, const char *lines) {
    (void)lines;
    struct config_watch *watch = container_of(reload, struct config_watch, reload);
    watch->refused = result < 0 && !reload->is_outdated ? reload->digest : 0;
    watch->retry_at = loop_now(watch->service->loop) + RETRY_INTERVAL;
}

static void end_round(struct file_poll *poll) {
    struct config_watch *watch = container_of(poll, struct config_watch, poll);
    struct service *service = watch->service;
    const uint64_t digest = inputs_digest(&watch->inputs);
    if (digest == 0 || service->config_digest != watch->in_force)
        return;
    if (service->config_digest == 0) /* a release that kept none has just been upgraded */
        service->config_digest = digest;
    service->is_config_stale = digest != service->config_digest;

    /* Undoing a bad edit calls for a reload too, which clears the failure. */
    const bool is_retry = digest == watch->refused && service->last_reload_failed;
    if (!watch->is_settled || !(service->is_config_stale || service->last_reload_failed) ||
        (is_retry && loop_now(service->loop) < watch->retry_at) || service->is_stopping ||
        !TAILQ_EMPTY(&service->operations))
        return;
    if (!is_retry)
        log_info("reloading, since the configuration's files have changed");
    watch->reload = (struct reload){.service = service,
                                    .flags = watch->flags,
                                    .digest = digest,
                                    .is_automatic = true,
                                    .is_retry = is_retry,
                                    .done = on_reloaded};
    reload_start(&watch->reload);
}

void config_watch_start(struct config_watch *watch, struct service *service,
                        const struct flags *flags) {
    watch->service = service;
    watch->flags = flags;
    watch->writers.fd = -1;
    watch->poll = (struct file_poll){.thread_name = "config",
                                     .loop = service->loop,
                                     .max_interval = INTERVAL,
                                     .begin = begin_round,
                                     .work = look_at_files,
                                     .end = end_round};
    if (!flags_file(flags))
        return;
    /* Not left to the first round, so that any write after "ready" is seen. */
    begin_round(&watch->poll);
    follow_writers(watch);
    file_poll_start(&watch->poll);
}
