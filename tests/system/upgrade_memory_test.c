/* What an upgrade costs follows what the connections hold, and is given back. */
#include <fcntl.h>
#include <glob.h>
#include <sys/stat.h>

#include "support/harness.h"
#include "support/openings.h"
#include "support/upgrades.h"
#include "support/visits.h"

#define LISTENERS (SANITIZED ? 100 : 1000)
#define RELOADS 30

#define HELLOS (SANITIZED ? 50 : 600)
#define HELLO_PADDING 60000

static long memory_kib(const struct culvertd *daemon) {
    return process_status_value(daemon->process, "RssAnon") +
           process_status_value(daemon->process, "RssShmem");
}

static const char *listener_address(int number, int port) {
    return format("127.1.%d.%d:%d", number / 250, 1 + number % 250, port);
}

static const char *listeners_from(int first, int port, const char *server) {
    char *text;
    size_t size;
    FILE *stream = open_memstream(&text, &size);
    fputs("threads: {workers: 1}\nlisteners:\n", stream);
    for (int i = first; i < LISTENERS; i++)
        fprintf(stream, "  l%d: {listen: '%s', to: '%s'}\n", i, listener_address(i, port), server);
    fclose(stream);
    return text;
}

struct cost {
    long kib_before, kib_after;
    double cpu_seconds;
};

/* Each reload drops a listener. The connections are those listeners', or else come afterwards. */
static struct cost upgrade_after_reloads(bool to_dropped_listeners) {
    const int port = reserve_port();
    const char *server = named_server('a');
    const struct culvertd *daemon = culvertd_start("%s", listeners_from(0, port, server));
    int clients[RELOADS];
    for (int i = 0; i < RELOADS; i++) {
        if (to_dropped_listeners)
            clients[i] = visit_open(listener_address(i, port)).fd;
        culvertd_reload(daemon, "%s", listeners_from(i + 1, port, server));
    }
    for (int i = 0; i < RELOADS && !to_dropped_listeners; i++)
        clients[i] = visit_open(listener_address(RELOADS + i, port)).fd;

    struct cost cost = {.kib_before = memory_kib(daemon)};
    const double cpu_before = process_cpu_seconds(daemon->process);
    cr_assert_eq(json_number_at(control_ok(daemon, "upgrade"), "connections"), RELOADS);
    cost.cpu_seconds = process_cpu_seconds(daemon->process) - cpu_before;
    cost.kib_after = memory_kib(daemon);
    for (int i = 0; i < RELOADS; i++)
        expect_echo(clients[i], "runs on");
    return cost;
}

SystemTest(upgrade_memory, past_reloads_add_neither_memory_nor_time) {
    harness_need_descriptors(2 * (rlim_t)LISTENERS);
    const struct cost fresh = upgrade_after_reloads(false), old = upgrade_after_reloads(true);
    if (SANITIZED)
        return;
    cr_expect_leq(old.kib_before, 2 * fresh.kib_before, "before the upgrade: %ld KiB against %ld",
                  old.kib_before, fresh.kib_before);
    cr_expect_leq(old.kib_after, 2 * fresh.kib_after, "after the upgrade: %ld KiB against %ld",
                  old.kib_after, fresh.kib_after);
    cr_expect_leq(old.cpu_seconds, 3 * fresh.cpu_seconds + 0.1, "%.2f s of CPU against %.2f",
                  old.cpu_seconds, fresh.cpu_seconds);
}

/* These three may meet a process that is just ending, or in its exec, and then give 0. */

static long anonymous_kib(pid_t pid) {
    cleanup_free char *status = file_read(format("/proc/%d/status", pid));
    const char *line = strstr(status, "RssAnon:");
    return line ? atol(line + strlen("RssAnon:")) : 0;
}

/* Until its exec, a child shares its parent's memory and environment. */
static long rehearsal_kib(pid_t daemon) {
    const pid_t child = atoi(file_read(format("/proc/%d/task/%d/children", daemon, daemon)));
    char environment[64 * KIB];
    cleanup_close int fd = open(format("/proc/%d/environ", child), O_RDONLY | O_CLOEXEC);
    const ssize_t size = fd < 0 ? 0 : read(fd, environment, sizeof environment);
    const char name[] = "CULVERT_REHEARSE=";
    return size > 0 && memmem(environment, size, name, strlen(name)) ? anonymous_kib(child) : 0;
}

/* The state is in a file that has no name, and is nobody's resident memory. */
static long unnamed_files_kib(pid_t pid) {
    cleanup(globfree) glob_t found = {0};
    glob(format("/proc/%d/fd/*", pid), GLOB_NOSORT, NULL, &found);
    long kib = 0;
    struct stat status;
    for (size_t i = 0; i < found.gl_pathc; i++)
        if (stat(found.gl_pathv[i], &status) == 0 && S_ISREG(status.st_mode) && !status.st_nlink)
            kib += status.st_blocks / 2;
    return kib;
}

/* By sampling, so it can only err on the low side. */
static long upgrade_and_find_peak_kib(const struct culvertd *daemon) {
    const pid_t pid = daemon->process->pid;
    const int request = control_send(daemon, "upgrade");
    long peak = 0;
    for (; !socket_is_readable(request); pause_seconds(0.001)) {
        const long files = unnamed_files_kib(pid);
        const long kib = files + rehearsal_kib(pid) + anonymous_kib(pid);
        peak = MAX(peak, kib);
    }
    cr_assert(json_number_at(control_receive(request), "ok"));
    return peak;
}

SystemTest(upgrade_memory, half_sent_hellos_are_copied_at_most_once_and_given_back) {
    harness_need_descriptors(4 * (rlim_t)HELLOS);
    const struct culvertd *daemon =
        culvertd_start("threads: {workers: 2}\nlisteners: {front: {listen: 0, "
                       "timeouts: {handshake: 3m}, routes: {api.test: '%s'}}}",
                       named_server('a'));
    const char *front = culvertd_address(daemon, "front");
    const struct bytes hello = client_hello_shaped("api.test", HELLO_PADDING, 16 * KIB);
    const long empty = memory_kib(daemon);
    int *clients = allocate(HELLOS * sizeof *clients);
    for (int i = 0; i < HELLOS; i++)
        clients[i] = client_open_with(front, (struct bytes){hello.data, hello.size - 1});
    wait_until_read(daemon, HELLOS * (hello.size - 1));
    const long held = memory_kib(daemon) - empty;

    const long added = upgrade_and_find_peak_kib(daemon) - empty - held;
    cr_expect(SANITIZED || added <= held * 3 / 2, "holding %ld KiB, it took %ld more", held, added);
    send_bytes(clients[0], hello.data + hello.size - 1, 1);
    expect_text(clients[0], "a");
    expect_opening(clients[0], hello);
    eventually_or(SANITIZED || memory_kib(daemon) - empty <= held * 3 / 2,
                  "%ld KiB before the upgrade, %ld after it", held, memory_kib(daemon) - empty);

    sockets_reset_all();
    expect_stat(daemon, "totals.active", 0);
    eventually_or(SANITIZED || memory_kib(daemon) - empty <= held / 2,
                  "%ld of %ld KiB stay after the clients left", memory_kib(daemon) - empty, held);
}
