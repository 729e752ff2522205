#include "support/dns.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <sched.h>
#include <sys/mount.h>

#include "support/harness.h"

static int server_fd = -1;
static bool is_private;

static void replace_in_etc(const char *name, const char *text) {
    const char *own = file_write(scratch_path(name), "%s\n", text);
    cr_assert(mount(own, format("/etc/%s", name), NULL, MS_BIND, NULL) == 0,
              "cannot replace /etc/%s: %s", name, strerror(errno));
}

static bool enter_mount_namespace(void) {
    if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
        return false;
    /* nscd would ask the machine's own resolver. */
    cr_assert(mount("none", "/var/run/nscd", "tmpfs", 0, NULL) == 0 || errno == ENOENT);
    is_private = true;
    return true;
}

void dns_hide_resolver(void) {
    if (!is_private && enter_mount_namespace())
        replace_in_etc("resolv.conf", "nameserver 127.0.0.253");
}

void dns_start_private(const char *resolv_conf) {
    netns_create();
    if (!enter_mount_namespace())
        cr_skip_test("needs root, for a mount namespace: %s", strerror(errno));
    replace_in_etc("hosts", "");
    replace_in_etc("host.conf", "multi on");
    replace_in_etc("nsswitch.conf", "hosts: files dns");
    replace_in_etc("resolv.conf", resolv_conf);
    unsetenv("RES_OPTIONS");
}

void dns_start_silent(int timeout_seconds) {
    dns_start_private(
        format("nameserver 127.0.0.1\nsearch .\noptions attempts:1 timeout:%d", timeout_seconds));
    const struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(53), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    server_fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    cr_assert(server_fd >= 0 &&
              bind(server_fd, (const struct sockaddr *)&address, sizeof address) == 0);
}

/* In place, since the mount would not follow a rename, and padded, so that it is never empty. */
static void overwrite(const char *name, const char *text) {
    cleanup_close int fd = open(scratch_path(name), O_WRONLY | O_CLOEXEC);
    const char *padded = format("%-*s\n", (int)lseek(fd, 0, SEEK_END), text);
    cr_assert_eq(pwrite(fd, padded, strlen(padded), 0), (ssize_t)strlen(padded));
}

void dns_set_hosts(const char *hosts) {
    overwrite("hosts", hosts);
}

void dns_set_resolv_conf(const char *resolv_conf) {
    overwrite("resolv.conf", format("%s\n", resolv_conf));
}

bool dns_was_asked(void) {
    return socket_is_readable(server_fd);
}
