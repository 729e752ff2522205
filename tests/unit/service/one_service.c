#include "unit/service/one_service.h"

#include "service/service_state.h"

struct service service;
struct snapshot *candidate;
struct buffer candidate_errors;

static bool is_published;

static void start_parked(struct service *started, struct loop *loop) {
    service_init(started, loop);
    cr_assert_eq(service_start_threads(started, (struct thread_counts){1, 1}, NULL, NULL), 0);
}

void one_service_start(void) {
    simulation_start();
    log_set_level(LEVEL_ERROR);
    start_parked(&service, simulated_loop);
    service_unpark(&service);
}

void one_service_stop(void) {
    group_stop(service.boss_group);
    group_stop(service.workers.group);
    scratch_remove();
}

int prepare(enum snapshot_purpose purpose, const char *yaml, ...) {
    snapshot_free(&candidate);
    buffer_clear(&candidate_errors);
    struct config *config = config_of("%s", format_arguments(yaml));
    return snapshot_load(config, purpose, NULL, NULL, &candidate, &candidate_errors)
               ?: snapshot_prepare(candidate, &service, &candidate_errors);
}

static void note_published(struct change *change) {
    (void)change;
    is_published = true;
}

void apply(const char *yaml, ...) {
    static struct change change = {.done = note_published};
    const int result = prepare(FOR_SERVICE, "%s", format_arguments(yaml));
    cr_assert_eq(result, 0, "%s", buffer_text(&candidate_errors));
    is_published = false;
    service_publish(&service, take_pointer(candidate), &change);
    turn_until(is_published);
}

struct listener *listener_at(size_t position) {
    cr_assert_lt(position, service.snapshot->listener_count);
    return service.snapshot->listeners[position];
}

struct listen_socket *socket_at(size_t position) {
    cr_assert_lt(position, service.snapshot->bindings.count);
    return service.snapshot->bindings.items[position].socket;
}

int open_echo_client(size_t socket_position) {
    const int fd = connect_to(&socket_at(socket_position)->at.address);
    put_text(fd, "x");
    expect_text(fd, "x");
    return fd;
}

unsigned free_port(void) {
    struct address address;
    close(listen_on_loopback(&address));
    return address_port(&address);
}

struct snapshot *restore_copy(struct service *copy, struct state_reader *reader) {
    start_parked(copy, new_simulated_loop(NULL));
    reader->is_rehearsal = true;
    cr_assert_eq(service_restore(copy, reader, &copy->snapshot), 0);
    return copy->snapshot;
}
