#include "upgrade/rehearsal_child.h"

#include "control/location.h"
#include "service/cpu_count.h"
#include "service/service_state.h"
#include "upgrade/handover.h"
#include "upgrade/verdict.h"
#include "upgrade/version1.h"

/* The dynamic loader opens each library in turn, and the control socket takes its spares. */
#define START_DESCRIPTORS 3
#define LOOP_DESCRIPTORS 2

static struct service service;
static struct saved_state state;
static struct snapshot *running;

static int restore(struct thread_counts threads, struct buffer *errors) {
    static struct admin_server admin = {.locate_control = control_default_location};
    struct loop *loop;
    int result = loop_new("main", clock_now, NULL, &loop);
    if (result == 0) {
        service_init(&service, loop);
        service.admin = &admin;
        state.reader.is_rehearsal = true;
        result = service_start_threads(&service, threads, NULL, NULL)
                     ?: service_restore(&service, &state.reader, &running);
    }
    log_set_level(LEVEL_ERROR); /* what it writes would be taken for the cause of a failure */
    return result == 0
               ? 0
               : buffer_fail(errors, result, "cannot restore the state: %s\n", strerror(-result));
}

static int print_verdict(struct verdict *verdict, const struct snapshot *next) {
    const struct thread_counts saved = service_saved_threads(&state.reader);
    const struct thread_counts wanted = verdict->threads;
    verdict->descriptors =
        START_DESCRIPTORS + LOOP_DESCRIPTORS * ((wanted.workers != saved.workers) * wanted.workers +
                                                (wanted.bosses != saved.bosses) * wanted.bosses);
    const char *log = next->source->log.access, *open_log = running->settings->globals->log.access;
    verdict->access_log = log && (!open_log || strcmp(log, open_log) != 0) ? log : NULL;

    cleanup(state_writer_free) struct state_writer writer = {.fd = STDOUT_FILENO};
    listen_sockets_save_new(&service.sockets, &writer);
    known_hosts_save(&next->bindings, &writer);
    hash_for_each (source, next->certificates)
        certificate_source_save(source, running->certificates, &writer);
    verdict_write(verdict, &writer);
    return state_flush(&writer);
}

int rehearsal_child_run(const struct flags *flags, struct buffer *errors) {
    descriptor_limit_raise();
    cleanup(inputs_free) struct inputs inputs = {0};
    cleanup_config struct config *config = flags_load_config(flags, &inputs, errors);
    if (!config)
        return -EINVAL;
    cleanup_buffer struct buffer text = {0};
    config_print(config, &text);
    struct verdict verdict = {
        .version = PACKAGE_VERSION,
        .config = buffer_text(&text),
        .config_digest = inputs_digest(&inputs),
        .threads = {cpu_count_workers(&config->threads), config->threads.boss},
        .has_auto_workers = config->threads.workers == 0};
    int result = text.failed ? -ENOMEM : saved_state_open(&state, errors) ?: restore(verdict.threads, errors);
    if (result < 0)
        return result;

    cleanup(prepared_free) struct prepared prepared;
    cleanup_snapshot struct snapshot *next = NULL;
    prepared_init(&prepared, running->settings->globals);
    result = known_hosts_add_sockets(&prepared.hosts, &service.sockets)
        ?: snapshot_load(take_pointer(config), FOR_DRY_RUN, running, &prepared, &next, errors)
        ?: snapshot_prepare(next, &service, errors);
    if (result != 0)
        return result;
    return state.version == 1 ? version1_print_verdict(&verdict, &state.converted, errors)
                              : print_verdict(&verdict, next);
}
