#include "daemon/resume.h"

#include <limits.h>
#include <signal.h>
#include <stdio.h>

#include "base/units.h"
#include "daemon/fallback.h"
#include "daemon/handover.h"
#include "daemon/signals.h"
#include "daemon/upgrade.h"
#include "state/state.h"

#define FLUSH_PATIENCE SECOND

struct resumption {
    struct daemon *daemon;
    const char *failure; /* of the new program, if this is the old one again */
    struct buffer bytes;
    struct saved_state state;
    struct restored restored;
    struct buffer errors;
};

/* There is one per process, and the daemon's start reports back to it. */
static struct resumption the_resumption;

static int descriptor_in(const char *variable) {
    const char *text = getenv(variable);
    uint64_t number;
    return text && number_parse(text, &number, NULL) == 0 && number <= INT_MAX ? (int)number : -1;
}

bool resume_is_due(void) {
    return descriptor_in(HANDOVER_STATE) >= 0;
}

static const json_t *term(const struct resumption *resumption, const char *key) {
    return json_object_get(json_object_get(resumption->state.header, "upgrade"), key);
}

static bool open_state(struct resumption *resumption) {
    const int result =
        handover_read(descriptor_in(HANDOVER_STATE), &resumption->bytes, SIZE_MAX - 1);
    if (result < 0)
        buffer_printf(&resumption->errors, "cannot read the state: %s\n", strerror(-result));
    return result == 0 && state_open(&resumption->bytes, &resumption->state, &resumption->errors);
}

/* It leaves the workers parked. */
static bool restore(struct resumption *resumption, const struct threads_config *threads) {
    struct service *service = &resumption->daemon->service;
    if (!daemon_init(resumption->daemon, threads, &resumption->errors))
        return false;
    group_park(service->workers.group);
    return state_restore(&resumption->state, service, &resumption->restored, &resumption->errors);
}

static bool rehearse(struct resumption *resumption) {
    struct buffer *errors = &resumption->errors;
    struct config *config = flags_load_config(resumption->daemon->flags, errors);
    if (!config)
        return false;
    const struct threads_config threads = config->threads;
    cleanup_buffer struct buffer text = {0};
    config_print(config, &text);
    if (!daemon_check(config, errors) || !open_state(resumption) || !restore(resumption, &threads))
        return false;
    cleanup_json json_t *verdict =
        json_pack("{ss ss}", "version", PACKAGE_VERSION, "config", buffer_text(&text));
    return !text.failed && json_dumpfd(verdict, STDOUT_FILENO, 0) == 0;
}

/* The configuration to go on with, which `resumption->state` then holds. */
static const struct config *parse_config(struct resumption *resumption) {
    struct saved_state *state = &resumption->state;
    const char *text = resumption->failure ? state_config_text(state)
                                           : json_string_value(term(resumption, "config"));
    if (!text)
        buffer_puts(&resumption->errors, "cannot read the state: it has no configuration\n");
    struct config *config =
        text ? config_parse(NULL, text, strlen(text), &resumption->errors) : NULL;
    state->parsed_text = text;
    state->parsed = config ? shared_config_new(config) : NULL;
    return state->parsed ? config : NULL;
}

/* Returns the plan to go on with, or NULL. Up to here the old program can still take over. */
static struct plan *take_over(struct resumption *resumption) {
    struct daemon *daemon = resumption->daemon;
    struct service *service = &daemon->service;
    struct buffer *errors = &resumption->errors;
    const struct config *config = open_state(resumption) ? parse_config(resumption) : NULL;
    if (!config)
        return NULL;
    log_set_format(config->log.format);
    daemon->binary_path = json_exact_value(term(resumption, "program"));
    if (!daemon->binary_path || !restore(resumption, &config->threads) ||
        !state_adopt(&resumption->state, service, &resumption->restored, errors))
        return NULL;
    const enum plan_purpose purpose = resumption->failure ? PLAN_FALL_BACK : PLAN_SERVE;
    cleanup_plan struct plan *plan =
        plan_new(take_pointer(resumption->state.parsed), purpose, service, errors);
    return plan && plan_prepare(plan, service, errors) == 0 ? take_pointer(plan) : NULL;
}

static void report_success(struct resumption *resumption, struct client *asking, nanos pause) {
    struct service *service = &resumption->daemon->service;
    const char *old_version = json_string_value(term(resumption, "old_version")) ?: "?";
    const size_t count = resumption->restored.connection_count;
    service->upgrades++;
    service->last_reload_failed = false; /* the file on disk is in force now */
    free(take_pointer(service->reload_error));
    log_info("upgraded from %s to " PACKAGE_VERSION ": %zu connection%s carried, paused %.1f ms",
             old_version, count, count == 1 ? "" : "s", clock_seconds(pause) * 1000);
    if (asking)
        client_reply(asking, json_pack("{sb ss ss so sf}", "ok", true, "old_version", old_version,
                                       "new_version", PACKAGE_VERSION, "connections",
                                       json_count(count), "pause_seconds", clock_seconds(pause)));
}

/* Those that systemd passed keep a user for good; the others stay only if the plan has them. */
static void release_carried_sockets(const struct resumption *resumption) {
    struct bindings *bindings = &resumption->daemon->service.bindings;
    struct binding *binding, *next;
    HASH_ITER (hh, bindings->by_key, binding, next)
        if (binding->is_carried && !binding->is_inherited)
            bindings_put(bindings, binding);
}

static void close_handover_files(void) {
    static const char *const variables[] = {HANDOVER_STATE, HANDOVER_OLD_PROGRAM,
                                            HANDOVER_NEW_PROGRAM};
    for (size_t i = 0; i < ARRAY_SIZE(variables); i++)
        fd_close(&(int){descriptor_in(variables[i])});
    handover_seal_descriptors();
}

static void on_started(struct daemon *daemon) {
    struct resumption *resumption = &the_resumption;
    const nanos pause = clock_now() - json_integer_value(term(resumption, "paused_at"));
    release_carried_sockets(resumption);
    close_handover_files();
    state_close_spent(&resumption->state);
    struct client *asking = state_adopt_clients(&daemon->control, &resumption->restored);
    if (resumption->failure)
        upgrade_report_failure(asking, resumption->failure);
    else
        report_success(resumption, asking, pause);
    if (json_is_true(term(resumption, "reload_due")))
        kill(getpid(), SIGHUP);
    if (json_is_true(term(resumption, "upgrade_due")))
        kill(getpid(), SIGUSR2);
    restored_clear(&resumption->restored);
    json_decrefp(&resumption->state.header);
    buffer_free(&resumption->bytes);
    buffer_free(&resumption->errors);
}

static enum exit_status resume_serving(struct resumption *resumption) {
    struct daemon *daemon = resumption->daemon;
    const char *failure = getenv(HANDOVER_FAILURE);
    resumption->failure = failure && failure[0] ? failure : NULL;
    if (!resumption->failure && descriptor_in(HANDOVER_OLD_PROGRAM) >= 0)
        fallback_arm(daemon->argv, descriptor_in(HANDOVER_OLD_PROGRAM));

    struct plan *plan = daemon->flags ? take_over(resumption) : NULL;
    if (!plan) {
        daemon_flush_logs(daemon, FLUSH_PATIENCE);
        fallback_now(buffer_text(&resumption->errors));
        log_lines(LEVEL_ERROR, "", buffer_text(&resumption->errors));
        log_error("cannot go on after the upgrade; every connection is reset");
        daemon_flush_logs(daemon, FLUSH_PATIENCE);
        return EXIT_RUNTIME;
    }
    fallback_disarm();
    daemon->started = on_started;
    daemon_publish(daemon, plan);
    group_unpark(daemon->service.workers.group);
    return daemon_serve(daemon);
}

enum exit_status resume(struct daemon *daemon, const char *flag_errors) {
    struct resumption *resumption = &the_resumption;
    resumption->daemon = daemon;
    buffer_puts(&resumption->errors, flag_errors);
    signals_block();
    if (!getenv(HANDOVER_REHEARSE))
        return resume_serving(resumption);
    if (daemon->flags && rehearse(resumption))
        return EXIT_OK;
    fputs(buffer_text(&resumption->errors), stderr);
    return EXIT_USAGE;
}
