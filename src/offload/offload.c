#include "offload/offload.h"

#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>

#include <sys/socket.h>
#include <sys/un.h>

#include "base/capabilities.h"
#include "base/hash.h"
#include "base/log.h"

/* For a loader's socket that is not there yet, and after a loader has died. */
#define RETRY_PAUSE SECOND

const char *const kept_reason_names[KEPT_REASONS] = {
    [KEPT_UNAVAILABLE] = "unavailable",
    [KEPT_TLS] = "tls",
    [KEPT_BANDWIDTH] = "bandwidth",
    [KEPT_LOCAL] = "local",
    [KEPT_FAMILY] = "family",
    [KEPT_OPTIONS] = "options",
    [KEPT_MSS] = "mss",
    [KEPT_PATH] = "path",
    [KEPT_TABLE_FULL] = "table_full",
    [KEPT_BUSY] = "busy",
    [KEPT_HALF_CLOSED] = "half_closed",
    [KEPT_ACCEPT_PROXY] = "accept_proxy",
};

static void hang_up(struct offload *offload, struct loader_connection *connection) {
    if (connection->fd >= 0)
        loop_unwatch(offload->loop, connection->fd, &connection->watch);
    fd_close(&connection->fd);
    connection->pid = 0;
}

static void retry_later(struct offload *offload) {
    loop_set_timer(offload->loop, &offload->retry, loop_now(offload->loop) + RETRY_PAUSE);
}

/* A loader from before an upgrade does all that a new one would. */
printf_like(2, 3) static void note_problem(struct offload *offload, const char *format, ...) {
    hang_up(offload, &offload->asked);
    if (offload->loader.fd >= 0)
        return;
    char problem[sizeof offload->problem];
    va_list values;
    va_start(values, format);
    vsnprintf(problem, sizeof problem, format, values);
    va_end(values);
    if (offload->status != OFFLOAD_READY)
        offload->status = OFFLOAD_UNAVAILABLE;
    if (strcmp(problem, offload->problem) != 0)
        log_warning(offload->status == OFFLOAD_READY
                        ? "offload: it goes on, but not on interfaces that appear from now on: %s"
                        : "offload: connections stay on sockets: %s",
                    problem);
    memcpy(offload->problem, problem, sizeof problem);
}

static void on_news(struct watch *watch, uint32_t events) {
    (void)events;
    table_deliver_news(&container_of(watch, struct offload, news)->table);
}

static void on_loader_message(struct watch *watch, uint32_t events) {
    (void)events;
    struct offload *offload = container_of(watch, struct offload, loader.watch);
    struct loader_reply message;
    int result;
    while ((result = message_receive(offload->loader.fd, &message, sizeof message, NULL, 0)) == 0)
        log_warning("offload: %.*s", LOADER_TEXT_MAX, message.text);
    if (result == -EAGAIN)
        return;
    log_warning("offload: the loader has gone; forwarding goes on");
    hang_up(offload, &offload->loader);
    retry_later(offload);
}

/* An image that failed to take over may have registered the descriptor. */
static int watch(struct offload *offload, int fd, struct watch *watch,
                 void (*ready)(struct watch *watch, uint32_t events)) {
    epoll_ctl(loop_descriptors(offload->loop).epoll, EPOLL_CTL_DEL, fd, NULL);
    watch->ready = ready;
    return loop_watch(offload->loop, fd, EPOLLIN, watch);
}

int offload_watch_inherited(struct offload *offload) {
    return watch(offload, offload->table.maps[MAP_EVENTS], &offload->news, on_news)
               ?: offload->loader.fd < 0
                  ? 0
                  : watch(offload, offload->loader.fd, &offload->loader.watch, on_loader_message);
}

static void apply_capacity(struct offload *offload) {
    table_set_limit(&offload->table, offload->capacity);
    if (offload->capacity > offload->table.parameters.capacity)
        log_warning("offload: the table has room for %u connections until the next restart",
                    offload->table.parameters.capacity);
}

/* `descriptors` are the maps and the links. It takes those that it needs. */
static int adopt_loader(struct offload *offload, pid_t pid, int *descriptors) {
    struct offload_table *table = &offload->table;
    if (offload->status != OFFLOAD_READY) {
        memcpy(table->maps, descriptors, sizeof table->maps);
        const int result =
            table_open(table) ?: watch(offload, table->maps[MAP_EVENTS], &offload->news, on_news);
        if (result < 0)
            return result;
        memset(descriptors, -1, sizeof table->maps);
        apply_capacity(offload);
        log_info("offload: the kernel forwards up to %u connections", table->parameters.capacity);
    }
    /* The former loader is then the last to hold its links, and detaching them takes a while. */
    fd_close(&offload->links);
    offload->links = fd_take(&descriptors[MAP_COUNT]);
    hang_up(offload, &offload->loader);
    loop_unwatch(offload->loop, offload->asked.fd, &offload->asked.watch);
    offload->loader = (struct loader_connection){.fd = fd_take(&offload->asked.fd), .pid = pid};
    offload->problem[0] = '\0';
    offload->status = OFFLOAD_READY;
    watch(offload, offload->loader.fd, &offload->loader.watch, on_loader_message);
    return 0;
}

static void on_reply(struct watch *watch, uint32_t events) {
    (void)events;
    struct offload *offload = container_of(watch, struct offload, asked.watch);
    struct loader_reply reply;
    int descriptors[MAP_COUNT + 1];
    const int count = message_receive(offload->asked.fd, &reply, sizeof reply, descriptors,
                                      ARRAY_SIZE(descriptors));
    if (count == -EAGAIN)
        return;
    const int result =
        count == ARRAY_SIZE(descriptors) ? adopt_loader(offload, reply.pid, descriptors) : count;
    if (count == 0)
        note_problem(offload, "%.*s", LOADER_TEXT_MAX, reply.text);
    else if (result != 0)
        note_problem(offload, "the loader failed: %s",
                     result < 0 && result != -EPIPE ? strerror(-result) : "it gave no answer");
    for (int i = 0; i < count; i++)
        fd_close(&descriptors[i]);
}

/* Root regains its capabilities in an exec, so it can start a loader again after dropping them. */
static int start_loader(void) {
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return -errno;
    cleanup_close int own = pair[0], other = pair[1];
    char name[] = "culvertd", flag[] = LOADER_FLAG;
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    posix_spawn_file_actions_init(&files);
    posix_spawnattr_init(&attributes);
    const int error = posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP)
        ?: posix_spawn_file_actions_adddup2(&files, other, STDIN_FILENO)
        ?: posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1)
        ?: posix_spawn(NULL, "/proc/self/exe", &files, &attributes, (char *[]){name, flag, NULL}, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    if (error != 0 || fcntl(own, F_SETFL, O_NONBLOCK) < 0)
        return error != 0 ? -error : -errno;
    const int result = capabilities_drop_bpf();
    return result < 0 ? result : fd_take(&own);
}

static int connect_to_loader(void) {
    const struct sockaddr_un address = {.sun_family = AF_UNIX, .sun_path = LOADER_SOCKET};
    cleanup_close int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    return fd < 0 || connect(fd, (const struct sockaddr *)&address, sizeof address) < 0
               ? -errno
               : fd_take(&fd);
}

static void ask_loader(struct offload *offload) {
    struct offload_table *table = &offload->table;
    const bool has_table = offload->status == OFFLOAD_READY;
    if (!has_table)
        table->parameters = table_parameters(offload->capacity, hash_keyed("seed", 4));
    const struct loader_request request = {table->parameters, network_namespace()};
    const char *missing = capabilities_missing_for_bpf();
    offload->starts_loaders |= !missing;
    offload->has_asked = true;
    const int fd = offload->starts_loaders ? start_loader() : connect_to_loader();
    offload->asked.fd = MAX(fd, -1);
    const int result =
        fd < 0 ? fd
               : message_send(fd, &request, sizeof request, table->maps, has_table ? MAP_COUNT : 0)
                     ?: watch(offload, fd, &offload->asked.watch, on_reply);
    if (result == 0)
        return;
    if (offload->starts_loaders)
        note_problem(offload, "cannot start the loader: %s", strerror(-result));
    else
        note_problem(offload,
                     "culvertd lacks %s, and no loader is at " LOADER_SOCKET
                     " (%s); run `systemctl enable --now culvert-offload.socket`",
                     missing, strerror(-result));
    if (offload->loader.fd < 0)
        retry_later(offload);
}

static void on_retry(struct timer *timer) {
    struct offload *offload = container_of(timer, struct offload, retry);
    if (offload->asked.fd < 0 && (offload->is_wanted || offload->status == OFFLOAD_READY))
        ask_loader(offload);
}

void offload_init(struct offload *offload, struct loop *loop) {
    *offload = (struct offload){.table.maps = {-1, -1, -1, -1},
                                .loop = loop,
                                .links = -1,
                                .loader.fd = -1,
                                .asked.fd = -1,
                                .retry.fire = on_retry};
}

/* After an upgrade it asks again, so that the new release's program replaces the old one's. */
void offload_configure(struct offload *offload, bool is_wanted, uint32_t capacity) {
    offload->is_wanted = is_wanted;
    offload->capacity = capacity;
    if (offload->status == OFFLOAD_READY) {
        apply_capacity(offload);
    } else if (!is_wanted) {
        hang_up(offload, &offload->asked);
        offload->status = OFFLOAD_OFF;
        offload->problem[0] = '\0';
    } else if (offload->status == OFFLOAD_OFF) {
        offload->status = OFFLOAD_STARTING;
    }
    if (offload->loader.fd < 0 || !offload->has_asked)
        on_retry(&offload->retry);
}
