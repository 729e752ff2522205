#include "support/rest.h"

#include "support/control.h"
#include "support/scratch.h"

#define QUIET_SECONDS 0.15
#define QUIET_CPU_SECONDS 0.005
#define TURNS_PER_REQUEST 6 /* what asking for `stats` may cost the main loop */

static long count_sockets(const char *address) {
    char *end;
    const long first = strtol(strrchr(address, ':') + 1, &end, 10);
    return *end == '-' ? strtol(end + 1, NULL, 10) - first + 1 : 1;
}

/* The reply ends when the daemon closes its side, so the request itself is not counted. */
static long descriptors_besides_listeners(const struct culvertd *daemon) {
    cleanup_json json_t *stats = control_ok(daemon, "stats");
    /* nss_wrapper may open its file at any moment; counted second, it would lower the total. */
    const long hosts_files = process_descriptors_to(daemon->process, daemon->hosts_path);
    long count = process_descriptors(daemon->process) - hosts_files;
    size_t index, position;
    json_t *listener, *address;
    json_array_foreach (json_at(stats, "listeners"), index, listener)
        json_array_foreach (json_at(listener, "addresses"), position, address)
            count -= count_sockets(json_string_value(address));
    return count;
}

void rest_take_baseline(struct culvertd *daemon) {
    daemon->resting_descriptors = descriptors_besides_listeners(daemon);
}

static long count_turns(json_t *stats, bool of_main) {
    long turns = 0;
    size_t index;
    json_t *loop;
    json_array_foreach (json_at(stats, "loops"), index, loop)
        if ((strcmp(json_text_at(loop, "role"), "main") == 0) == of_main)
            turns += json_number_at(loop, "turns");
    return turns;
}

static bool has_periodic_work(json_t *stats) {
    size_t index;
    json_t *server;
    json_array_foreach (json_at(stats, "servers"), index, server)
        if (json_is_string(json_at(server, "last_check")) ||
            json_is_string(json_at(server, "name")))
            return true;
    return false;
}

/* What the daemon did in a short stretch, or NULL if it was quiet. */
static const char *watch_for_activity(const struct culvertd *daemon) {
    cleanup_json json_t *before = control_ok(daemon, "stats");
    const double cpu_before = process_cpu_seconds(daemon->process);
    pause_seconds(QUIET_SECONDS);
    const double cpu = process_cpu_seconds(daemon->process) - cpu_before;
    cleanup_json json_t *after = control_ok(daemon, "stats");

    const long turns = count_turns(after, false) - count_turns(before, false);
    const long main_turns = count_turns(after, true) - count_turns(before, true);
    /* A long reply goes out a piece to a turn. */
    const long pieces = (long)json_array_size(json_at(after, "listeners")) / 20;
    const bool main_quiet = main_turns <= TURNS_PER_REQUEST + pieces && cpu <= QUIET_CPU_SECONDS;
    if (turns == 0 && (main_quiet || has_periodic_work(after)))
        return NULL;
    return format("%ld turns of the main loop, %ld of the others, %.1f ms of CPU", main_turns,
                  turns, cpu * 1000);
}

void expect_quiet(const struct culvertd *daemon) {
    const char *activity;
    eventually_or(!(activity = watch_for_activity(daemon)), "culvertd is never quiet: %s in %g s",
                  activity, QUIET_SECONDS);
}

static long sum_of(json_t *counters) {
    long sum = 0;
    const char *name;
    json_t *counter;
    json_object_foreach (counters, name, counter)
        sum += json_integer_value(counter);
    return sum;
}

static bool every_client_is_accounted_for(const struct culvertd *daemon) {
    cleanup_json json_t *stats = control_ok(daemon, "stats");
    return json_number_at(stats, "totals.accepted") ==
           sum_of(json_at(stats, "totals.rejected")) + sum_of(json_at(stats, "totals.closed"));
}

void expect_no_more_descriptors(const struct culvertd *daemon) {
    long count;
    eventually_or((count = descriptors_besides_listeners(daemon)) <= daemon->resting_descriptors,
                  "culvertd leaked %ld descriptors:\n%s", count - daemon->resting_descriptors,
                  run("ls -l /proc/%d/fd", daemon->process->pid).output);
}

void expect_at_rest(const struct culvertd *daemon) {
    expect_stat(daemon, "totals.active", 0);
    expect_stat(daemon, "buffers.bytes_held", 0);
    expect_stat(daemon, "buffers.pipes_held", 0);
    eventually(every_client_is_accounted_for(daemon));
    expect_no_more_descriptors(daemon);
    expect_quiet(daemon);
}
