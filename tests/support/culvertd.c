#include "support/culvertd.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "support/dns.h"
#include "support/harness.h"
#include "support/preload/takeover.h"

#define LOG_TAIL (6 * KIB)

static struct culvertd *daemons;
static unsigned daemon_count;

static const char *tuning_keys = "";

void culvertd_set_tuning(const char *keys) {
    tuning_keys = keys;
}

static void write_config(const struct culvertd *daemon, const char *yaml) {
    const struct data_path path = harness_data_path();
    if (path.splice && path.io_uring && !tuning_keys[0])
        file_write(daemon->config_path, "%s", yaml);
    else
        file_write(daemon->config_path, "%s\ntuning: {splice: %s, io_uring: %s, %s}\n", yaml,
                   path.splice ? "auto" : "off", path.io_uring ? "auto" : "off", tuning_keys);
}

void culvertd_set_hosts(const struct culvertd *daemon, const char *hosts) {
    /* nss_wrapper notices a change by the file's time, in whole seconds. */
    static time_t version;
    version++;
    const char *draft = file_write(scratch_path("hosts.next"), "%s\n", hosts);
    const struct timespec times[2] = {{.tv_sec = version}, {.tv_sec = version}};
    cr_assert(utimensat(AT_FDCWD, draft, times, 0) == 0 && rename(draft, daemon->hosts_path) == 0);
}

/* The sanitizers object to RTLD_DEEPBIND. */
static const char *resolver_variables(const struct culvertd *daemon, const char *hosts) {
    if (!hosts)
        return "";
    dns_hide_resolver();
    culvertd_set_hosts(daemon, hosts);
    return format("NSS_WRAPPER_HOSTS=%s NSS_WRAPPER_DISABLE_DEEPBIND=1", daemon->hosts_path);
}

/* AddressSanitizer has to be told to accept a library loaded before its own. */
static const char *preload_wrapper(const struct culvertd *daemon,
                                   const struct culvertd_options *options) {
    if (!options->hosts && !options->steer_takeover)
        return "";
    return format("env LD_PRELOAD='%s %s' " TAKEOVER_FOLDER_VARIABLE "=%s %s "
                  "ASAN_OPTIONS=\"$ASAN_OPTIONS:verify_asan_link_order=0\"",
                  options->steer_takeover ? BUILD_DIR "/tests/takeover.so" : "",
                  options->hosts ? BUILD_DIR "/tests/serial_lookups.so libnss_wrapper.so" : "",
                  scratch_folder(), resolver_variables(daemon, options->hosts));
}

static const char *binary_for(const struct culvertd_options *options) {
    if (options->binary)
        return options->binary;
    if (!options->process.unprivileged)
        return CULVERTD;
    /* The build tree may be closed to other users. */
    const char *copy = scratch_path(format("culvertd-%u", daemon_count));
    run_ok("install -m 755 '%s' %s", CULVERTD, copy);
    return copy;
}

static struct culvertd *launch(const struct culvertd_options *options, const char *yaml) {
    struct culvertd *daemon = allocate(sizeof *daemon);
    daemon_count++;
    daemon->config_path = scratch_path(format("culvert-%u.yaml", daemon_count));
    daemon->control_path =
        options->control ?: scratch_path(format("control-%u.sock", daemon_count));
    daemon->control_address = format("unix:%s", daemon->control_path);
    daemon->hosts_path = scratch_path(format("hosts-%u", daemon_count));
    if (yaml)
        write_config(daemon, yaml);

    daemon->process = process_start_with(
        &options->process, "%s %s '%s' %s %s %s", options->wrapper ?: "",
        preload_wrapper(daemon, options), binary_for(options),
        yaml ? format("-c %s", daemon->config_path) : "",
        options->control ? "" : format("--control %s", daemon->control_path), options->flags ?: "");
    daemon->next = daemons;
    daemons = daemon;
    if (!options->no_wait)
        culvertd_wait_until_ready(daemon);
    return daemon;
}

struct culvertd *culvertd_start_with(const struct culvertd_options *options, const char *yaml,
                                     ...) {
    return launch(options, format_arguments(yaml));
}

struct culvertd *culvertd_start(const char *yaml, ...) {
    return launch(&(struct culvertd_options){0}, format_arguments(yaml));
}

struct culvertd *culvertd_start_flags(const char *flags, ...) {
    return launch(&(struct culvertd_options){.flags = format_arguments(flags)}, NULL);
}

struct culvertd *culvertd_start_proxy(const char *to, const char *keys) {
    return culvertd_start("listeners: {front: {listen: 0, to: '%s', %s}}", to, keys);
}

static bool has_control_socket(const struct culvertd *daemon) {
    cleanup_close int fd = try_connect(NULL, daemon->control_address);
    return fd >= 0;
}

/* The log may be elsewhere or turned down, so the sign of readiness is a first reply: the main
 * loop starts to turn only once every listener is bound. */
void culvertd_wait_until_ready(struct culvertd *daemon) {
    eventually(has_control_socket(daemon) || !process_running(daemon->process));
    cr_assert(process_running(daemon->process), "culvertd exited with %d at its start",
              daemon->process->status);
    rest_take_baseline(daemon);
}

const char *culvertd_address(const struct culvertd *daemon, const char *listener) {
    const char *address = stat_text(daemon, "listeners.%s.addresses.0", listener);
    int port;
    if (sscanf(address, "0.0.0.0:%d", &port) == 1 || sscanf(address, "[::]:%d", &port) == 1 ||
        sscanf(address, "*:%d", &port) == 1 || sscanf(address, ":%d", &port) == 1)
        return format("127.0.0.1:%d", port);
    return address;
}

char *culvertd_log(const struct culvertd *daemon) {
    return file_read(daemon->process->errors_path);
}

size_t culvertd_log_count(const struct culvertd *daemon, const char *text) {
    cleanup_free char *log = culvertd_log(daemon);
    return count_occurrences(log, text);
}

void culvertd_expect_log(const struct culvertd *daemon, const char *text) {
    eventually_or(culvertd_log_count(daemon, text) > 0, "the log never said \"%s\"", text);
}

void culvertd_rewrite(const struct culvertd *daemon, const char *yaml, ...) {
    cleanup_free char *text = format_arguments(yaml);
    write_config(daemon, text);
}

void culvertd_reload(const struct culvertd *daemon, const char *yaml, ...) {
    cleanup_free char *text = format_arguments(yaml);
    write_config(daemon, text);
    json_decref(control_ok(daemon, "reload"));
}

void culvertd_signal(const struct culvertd *daemon, int signal) {
    process_signal(daemon->process, signal);
}

int culvertd_wait(struct culvertd *daemon) {
    const struct outcome outcome = process_wait(daemon->process);
    daemon->checked = true;
    cr_assert(!strstr(outcome.errors, "Sanitizer") && !strstr(outcome.errors, "runtime error:"),
              "a sanitizer reported a fault in culvertd");
    return outcome.status;
}

void culvertd_stop(struct culvertd *daemon) {
    culvertd_signal(daemon, SIGTERM);
    const int status = culvertd_wait(daemon);
    cr_assert(status == 0, "culvertd exited with %d on SIGTERM", status);
}

void culvertd_finish_all(void) {
    for (struct culvertd *daemon = daemons; daemon; daemon = daemon->next) {
        if (daemon->checked)
            continue;
        cr_assert(process_running(daemon->process), "culvertd died, with status %d",
                  daemon->process->status);
        expect_at_rest(daemon);
        culvertd_stop(daemon);
    }
}

void culvertd_print_logs(const char *test_name) {
    for (const struct culvertd *daemon = daemons; daemon; daemon = daemon->next) {
        const char *log = culvertd_log(daemon);
        const size_t length = strlen(log);
        fprintf(stderr, "---- %s: the log of culvertd %d\n%s----\n", test_name,
                daemon->process->pid, log + length - MIN(length, LOG_TAIL));
    }
}
