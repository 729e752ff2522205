#include "upgrade/takeover.h"

#include <signal.h>

#include "service/service_state.h"
#include "tls/context.h"
#include "upgrade/fallback.h"
#include "upgrade/handshake_hold.h"

/* The old program needs no more memory or threads than it had, so a lack of them should pass. */
#define RETRY_TIME (30 * SECOND)
#define RETRY_PAUSE (100 * MILLISECOND)

/* With all prepared, only a lack of memory or a port taken in this instant can fail the new file.
 */
#define APPLY_RETRIES 1

int takeover_open(struct takeover *takeover, struct buffer *errors) {
    const char *failure = getenv(HANDOVER_FAILURE);
    struct upgrades *upgrades = takeover->upgrades;
    takeover->failure = failure && failure[0] ? failure : NULL;
    if (!takeover->failure)
        fallback_arm(upgrades->argv, handover_descriptor(HANDOVER_OLD_PROGRAM));
    const int result = saved_state_open(&takeover->state, errors);
    if (result < 0)
        return result;
    if (takeover->failure && clock_now() < takeover->state.handover.paused_at + RETRY_TIME)
        fallback_arm(upgrades->argv, handover_descriptor(HANDOVER_OLD_PROGRAM));
    upgrades->program = takeover->state.handover.program;
    if (!takeover->failure &&
        verdict_read(&takeover->verdict, state_first(&takeover->state.reader, STATE_VERDICT)) < 0)
        return buffer_fail(errors, -EBADMSG, "cannot read the state: it has no configuration\n");
    return 0;
}

int takeover_restore(struct takeover *takeover, struct buffer *errors) {
    struct service *service = takeover->upgrades->service;
    struct state_reader *reader = &takeover->state.reader;
    const struct thread_counts threads =
        takeover->failure ? service_saved_threads(reader) : takeover->verdict.threads;
    int result = service_start_threads(service, threads, reader, &takeover->unused)
                     ?: service_restore(service, reader, &takeover->running);
    if (result == 0) {
        prepared_init(&takeover->prepared, takeover->running->settings->globals);
        result =
            certificate_sources_restore(&takeover->prepared.certificates, &takeover->verdict.reader)
                ?: known_hosts_restore(&takeover->prepared.hosts, &takeover->verdict.reader);
    }
    if (result < 0)
        return buffer_fail(errors, result, "cannot take over: %s\n", strerror(-result));
    takeover->connections = service_open_connections(service);
    takeover->prepared.access_log_fd = takeover->state.handover.access_log_fd;
    if (takeover->failure)
        return 0;
    /* These are in force whatever becomes of the rest of the new file. */
    takeover->running->settings->globals->threads = (struct threads_config){
        .boss = threads.bosses,
        .workers = takeover->verdict.has_auto_workers ? 0 : threads.workers};
    takeover->prepared.has_sockets = takeover->state.version > 1;
    if (takeover->verdict.access_log)
        takeover->prepared.access_log = takeover->verdict.access_log;
    return 0;
}

void takeover_fail(struct takeover *takeover, const char *cause) {
    const struct timespec pause = clock_timespec(RETRY_PAUSE);
    if (takeover->failure)
        nanosleep(&pause, NULL);
    fallback_now(cause);
    log_lines(LEVEL_ERROR, "", cause);
    log_error("cannot go on after the upgrade; every connection is reset");
}

static void report(const struct takeover *takeover, struct client *asking, const char *errors) {
    const struct handover *handover = &takeover->state.handover;
    if (takeover->failure) {
        upgrade_report_failure(asking, UPGRADE_FAILED, takeover->failure);
        return;
    }
    const size_t count = takeover->connections;
    log_info("upgraded from %s to " PACKAGE_VERSION ": %zu connection%s carried, paused %.1f ms",
             handover->old_version, count, count == 1 ? "" : "s",
             clock_seconds(takeover->pause) * 1000);
    if (errors)
        upgrade_report_failure(asking,
                               "version " PACKAGE_VERSION
                               " has taken over, but with the settings that were in force",
                               errors);
    else if (asking)
        client_reply(asking,
                     json_pack("{sb ss ss so sf}", "ok", true, "old_version", handover->old_version,
                               "new_version", PACKAGE_VERSION, "connections", json_count(count),
                               "pause_seconds", clock_seconds(takeover->pause)));
}

/* `errors` is NULL if the new file is in force. */
static void finish(struct takeover *takeover, const char *errors) {
    struct service *service = takeover->upgrades->service;
    const struct handover *handover = &takeover->state.handover;
    struct client *asking = control_restore(takeover->upgrades->control, &takeover->state.reader);
    listen_sockets_put_prebound(&service->sockets);
    prepared_free(&takeover->prepared);
    certificate_sources_detach(service->snapshot->certificates);
    saved_state_close(&takeover->state);
    handover_wipe(handover_descriptor(HANDOVER_STATE));
    fd_close(&(int){handover_descriptor(HANDOVER_STATE)});
    if (handover->reload_due)
        kill(getpid(), SIGHUP);
    if (handover->upgrade_due)
        kill(getpid(), SIGUSR2);
    report(takeover, asking, errors);
    takeover->done(takeover);
}

static void on_applied(struct reload *reload, int result, const char *lines) {
    reload->service->upgrades++;
    finish(container_of(reload, struct takeover, reload), result == 0 ? NULL : lines);
}

static void apply_file(struct takeover *takeover) {
    takeover->reload = (struct reload){.service = takeover->upgrades->service,
                                       .text = takeover->verdict.config,
                                       .digest = takeover->verdict.config_digest,
                                       .prepared = &takeover->prepared,
                                       .retries = APPLY_RETRIES,
                                       .done = on_applied};
    reload_start(&takeover->reload);
}

static void warm_up(struct job *job) {
    (void)job;
    tls_warm_up();
}

static void on_warm(struct job *job) {
    handshake_hold_release(
        &container_of(job, struct takeover, warm_up)->upgrades->service->workers);
}

/* Left to the first handshake, setting OpenSSL up would stall that worker's traffic again. */
static void release_handshakes_when_warm(struct takeover *takeover) {
    struct service *service = takeover->upgrades->service;
    takeover->warm_up = (struct job){.work = warm_up, .done = on_warm};
    if (blocking_submit(service->files, &takeover->warm_up, service->loop) < 0)
        on_warm(&takeover->warm_up);
}

static void on_accepting(struct change *change) {
    struct takeover *takeover = container_of(change, struct takeover, change);
    takeover->pause = clock_now() - takeover->state.handover.paused_at;
    buffer_close_descriptors(&takeover->unused);
    fd_close(&(int){handover_descriptor(HANDOVER_OLD_PROGRAM)});
    fd_close(&(int){handover_descriptor(HANDOVER_NEW_PROGRAM)});
    if (takeover->upgrades->service->snapshot->certificates)
        release_handshakes_when_warm(takeover);
    takeover->serving(takeover);
    if (takeover->failure)
        finish(takeover, NULL);
    else
        apply_file(takeover);
}

void takeover_commit(struct takeover *takeover) {
    struct service *service = takeover->upgrades->service;
    fallback_disarm();
    service_adopt_logs(service, &takeover->state.reader);
    takeover->change.done = on_accepting;
    service_publish(service, take_pointer(takeover->running), &takeover->change);
    if (service->snapshot->certificates)
        handshake_hold_parked(&service->workers);
    service_unpark(service);
    handover_seal_descriptors();
}
