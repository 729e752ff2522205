#include "support/sockets.h"

#include <errno.h>
#include <glob.h>
#include <linux/sockios.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/un.h>

#include "support/scratch.h"
#include "support/wait.h"

#define UNIX_PREFIX "unix:"

struct socket_name {
    union {
        struct sockaddr any;
        struct sockaddr_un local;
        struct sockaddr_storage storage;
    };
    socklen_t length;
};

static struct socket_name name_parse(const char *address) {
    struct socket_name name = {.local.sun_family = AF_UNIX, .length = sizeof name.local};
    if (sscanf(address, UNIX_PREFIX "%107[^\n]", name.local.sun_path) == 1)
        return name;

    char host[64], port[8];
    struct addrinfo *found;
    const struct addrinfo numeric = {.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV};
    if ((sscanf(address, "[%63[^]]]:%7s", host, port) != 2 &&
         sscanf(address, "%63[^:]:%7s", host, port) != 2) ||
        getaddrinfo(host, port, &numeric, &found) != 0) {
        fprintf(stderr, "not a numeric address: %s\n", address);
        abort();
    }
    name.length = found->ai_addrlen;
    memcpy(&name.storage, found->ai_addr, name.length);
    freeaddrinfo(found);
    return name;
}

static char *name_format(const struct socket_name *name) {
    if (name->any.sa_family == AF_UNIX)
        return format(UNIX_PREFIX "%s", name->local.sun_path);
    char host[64], port[8];
    cr_assert(getnameinfo(&name->any, name->length, host, sizeof host, port, sizeof port,
                          NI_NUMERICHOST | NI_NUMERICSERV) == 0);
    return format(name->any.sa_family == AF_INET6 ? "[%s]:%s" : "%s:%s", host, port);
}

/* The family is AF_UNSPEC if that end has no name. */
static struct socket_name name_of(int fd, __typeof__(getsockname) *get_name) {
    struct socket_name name = {.storage = {0}, .length = sizeof name.storage};
    get_name(fd, &name.any, &name.length);
    return name;
}

const char *socket_local_address(int fd) {
    const struct socket_name name = name_of(fd, getsockname);
    return name_format(&name);
}

const char *socket_peer_address(int fd) {
    const struct socket_name name = name_of(fd, getpeername);
    return name_format(&name);
}

const char *unix_address(const char *name) {
    return format(UNIX_PREFIX "%s", scratch_path(name));
}

const char *unix_address_alias(const char *address) {
    static unsigned count;
    const char *alias = unix_address(format("alias-%u", ++count));
    cr_assert(link(address + strlen(UNIX_PREFIX), alias + strlen(UNIX_PREFIX)) == 0,
              "cannot link to %s: %s", address, strerror(errno));
    return alias;
}

int address_port(const char *address) {
    return atoi(strrchr(address, ':') + 1);
}

/* Accepted sockets inherit these options. Those that do not suit the family fail harmlessly. */
static int socket_open(int family) {
    const int fd = socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -errno;
    const struct timeval patience = {.tv_sec = PATIENCE_SECONDS};
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
    return fd;
}

static int try_bind(const char *address) {
    const struct socket_name name = name_parse(address);
    cleanup_close int fd = socket_open(name.any.sa_family);
    if (fd < 0)
        return fd;
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    return bind(fd, &name.any, name.length) < 0 ? -errno : fd_take(&fd);
}

static bool have_ipv6(void) {
    cleanup_close int fd = try_bind(LOOPBACK6);
    return fd >= 0;
}

void skip_unless_ipv6(void) {
    if (!have_ipv6())
        cr_skip_test("loopback has no IPv6 address");
}

/* The kernel never picks a port that is bound, yet lets a second SO_REUSEADDR socket ask for it
 * while the first does not listen. */
int reserve_port(void) {
    const int fd = try_bind(have_ipv6() ? "[::]:0" : "0.0.0.0:0");
    cr_assert(fd >= 0, "cannot reserve a port: %s", strerror(-fd));
    return address_port(socket_local_address(fd));
}

const char *reserve_address(void) {
    return format("127.0.0.1:%d", reserve_port());
}

struct server server_listen(const char *address) {
    const int fd = try_bind(address);
    cr_assert(fd >= 0 && listen(fd, SOMAXCONN) == 0, "cannot listen on %s: %s", address,
              strerror(fd < 0 ? -fd : errno));
    return (struct server){fd, socket_local_address(fd)};
}

int server_accept(const struct server *server) {
    const int fd = TEMP_FAILURE_RETRY(accept4(server->fd, NULL, NULL, SOCK_CLOEXEC));
    cr_assert(fd >= 0, "nobody came to %s: %s", server->address, strerror(errno));
    const struct timeval patience = {.tv_sec = PATIENCE_SECONDS}; /* Unix sockets inherit none */
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    return fd;
}

bool socket_is_readable(int fd) {
    return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, 0) == 1;
}

bool server_has_client(const struct server *server) {
    return socket_is_readable(server->fd);
}

struct server server_unresponsive(void) {
    /* Reserved, since shutdown() frees a port that the kernel chose, for another test to take. */
    const struct server server = server_listen(reserve_address());
    cr_assert(listen(server.fd, 0) == 0);
    client_connect(server.address);
    eventually(server_has_client(&server));
    return server;
}

int try_connect(const char *source, const char *address) {
    const struct socket_name name = name_parse(address);
    cleanup_close int fd = source ? try_bind(source) : socket_open(name.any.sa_family);
    if (fd < 0)
        return fd;
    return TEMP_FAILURE_RETRY(connect(fd, &name.any, name.length)) < 0 ? -errno : fd_take(&fd);
}

int client_connect_from(const char *source, const char *address) {
    const int fd = try_connect(source, address);
    cr_assert(fd >= 0, "cannot connect to %s: %s", address, strerror(-fd));
    return fd;
}

int client_connect(const char *address) {
    return client_connect_from(NULL, address);
}

void wait_until_listening(const char *address) {
    cleanup_close int fd = -1;
    eventually_or((fd = try_connect(NULL, address)) >= 0, "nothing listens on %s", address);
}

struct link link_open(const char *address, const struct server *server) {
    const int client = client_connect(address);
    return (struct link){client, server_accept(server)};
}

int try_send(int fd, const void *bytes, size_t size) {
    for (size_t done = 0; done < size;) {
        const ssize_t sent =
            TEMP_FAILURE_RETRY(send(fd, (const char *)bytes + done, size - done, MSG_NOSIGNAL));
        if (sent < 0)
            return -errno;
        done += sent;
    }
    return 0;
}

ssize_t try_receive(int fd, void *bytes, size_t size) {
    const ssize_t got = TEMP_FAILURE_RETRY(recv(fd, bytes, size, 0));
    return got < 0 ? -errno : got;
}

void send_bytes(int fd, const void *bytes, size_t size) {
    const int error = try_send(fd, bytes, size);
    cr_assert(error == 0, "cannot send %zu bytes: %s", size, strerror(-error));
}

void send_text(int fd, const char *text) {
    send_bytes(fd, text, strlen(text));
}

void half_close(int fd) {
    cr_assert(shutdown(fd, SHUT_WR) == 0, "shutdown: %s", strerror(errno));
}

void abort_connection(int fd) {
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1}, sizeof(struct linger));
    close(fd);
}

void wait_until_delivered(int fd) {
    int queued;
    eventually(ioctl(fd, SIOCOUTQ, &queued) == 0 && queued == 0);
}

/* Puts a result of try_receive into words. */
static const char *describe(ssize_t result) {
    if (result > 0)
        return "data";
    if (result == 0)
        return "EOF";
    return result == -EAGAIN ? "nothing" : strerror(-result);
}

void receive_bytes(int fd, void *bytes, size_t size) {
    for (size_t done = 0; done < size;) {
        const ssize_t got = try_receive(fd, (char *)bytes + done, size - done);
        if (got <= 0)
            cr_assert_fail("got %s after %zu of %zu bytes", describe(got), done, size);
        done += got;
    }
}

char *receive_line(int fd) {
    char line[4096] = "";
    for (size_t length = 0; length < sizeof line - 1 && !strchr(line, '\n'); length++)
        receive_bytes(fd, &line[length], 1);
    return format("%s", line);
}

char *receive_to_eof(int fd) {
    char *text, chunk[16 * KIB];
    size_t size;
    FILE *stream = open_memstream(&text, &size);
    ssize_t got;
    while ((got = try_receive(fd, chunk, sizeof chunk)) > 0)
        fwrite(chunk, 1, got, stream);
    fclose(stream);
    cr_assert(got == 0, "expected EOF, got %s after %zu bytes", describe(got), size);
    return text;
}

void expect_bytes(int fd, const void *bytes, size_t size) {
    cleanup_free char *got = allocate(size + 1);
    receive_bytes(fd, got, size);
    cr_assert(memcmp(got, bytes, size) == 0, "expected \"%.*s\", got \"%.200s\"",
              (int)MIN(size, 200), (const char *)bytes, got);
}

void expect_text(int fd, const char *text) {
    expect_bytes(fd, text, strlen(text));
}

void expect_echo(int fd, const char *text) {
    send_text(fd, text);
    expect_text(fd, text);
}

void expect_relayed(struct link link) {
    send_text(link.client, "ping");
    expect_text(link.server, "ping");
    send_text(link.server, "pong");
    expect_text(link.client, "pong");
}

static void expect_ending(int fd, ssize_t ending) {
    const ssize_t got = try_receive(fd, &(char){0}, 1);
    cr_assert(got == ending, "expected %s, got %s", describe(ending), describe(got));
}

void expect_eof(int fd) {
    expect_ending(fd, 0);
}

void expect_reset(int fd) {
    expect_ending(fd, -ECONNRESET);
}

void expect_silence(int fd, double seconds) {
    if (poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, seconds * 1000) != 0)
        cr_assert_fail("expected silence, got %s", describe(try_receive(fd, &(char){0}, 1)));
}

void expect_refused(const char *address) {
    const int result = try_connect(NULL, address);
    cr_assert(result == -ECONNREFUSED || result == -ENOENT, "%s did not refuse: %s", address,
              result < 0 ? strerror(-result) : "connected");
}

void expect_turned_away(const char *address) {
    cleanup_close int fd = try_connect(NULL, address);
    if (fd == -ECONNRESET) /* the reset can overtake connect's return */
        return;
    cr_assert(fd >= 0, "cannot connect to %s: %s", address, strerror(-fd));
    expect_reset(fd);
}

static bool is_in_scratch(const struct socket_name *name) {
    return name->any.sa_family == AF_UNIX && strstr(name->local.sun_path, scratch_folder());
}

static void reset_if_connected(int fd) {
    const struct socket_name local = name_of(fd, getsockname), peer = name_of(fd, getpeername);
    /* ThreadSanitizer would take connect() for a race with the thread that serves this socket. */
    if (peer.any.sa_family == AF_INET || peer.any.sa_family == AF_INET6)
        syscall(SYS_connect, fd, &(struct sockaddr){.sa_family = AF_UNSPEC},
                sizeof(struct sockaddr));
    else if (peer.any.sa_family == AF_UNIX && (is_in_scratch(&local) || is_in_scratch(&peer)))
        shutdown(fd, SHUT_RDWR); /* Criterion's own socket is elsewhere */
}

void sockets_reset_all(void) {
    cleanup(globfree) glob_t found = {0};
    cr_assert(glob("/proc/self/fd/*", GLOB_NOSORT, NULL, &found) == 0);
    for (size_t i = 0; i < found.gl_pathc; i++)
        reset_if_connected(atoi(strrchr(found.gl_pathv[i], '/') + 1));
}
