#include "support/dns.h"

#include <netinet/in.h>
#include <sched.h>
#include <sys/mount.h>

#include "support/harness.h"

static int server_fd = -1;

static void replace_in_etc(const char *name, const char *text) {
    const char *own = file_write(scratch_path(name), "%s\n", text);
    cr_assert(mount(own, format("/etc/%s", name), NULL, MS_BIND, NULL) == 0,
              "cannot replace /etc/%s: %s", name, strerror(errno));
}

void dns_start_silent(int timeout_seconds) {
    netns_create();
    if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
        cr_skip_test("needs root, for a mount namespace: %s", strerror(errno));
    replace_in_etc("hosts", "");
    replace_in_etc("host.conf", "multi on");
    replace_in_etc("nsswitch.conf", "hosts: files dns");
    replace_in_etc("resolv.conf", format("nameserver 127.0.0.1\nsearch .\n"
                                         "options attempts:1 timeout:%d",
                                         timeout_seconds));
    /* nscd would ask the machine's own resolver. */
    cr_assert(mount("none", "/var/run/nscd", "tmpfs", 0, NULL) == 0 || errno == ENOENT);

    const struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(53), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    server_fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    cr_assert(server_fd >= 0 &&
              bind(server_fd, (const struct sockaddr *)&address, sizeof address) == 0);
}

/* In place, since the mount would not follow a rename. */
void dns_set_hosts(const char *hosts) {
    run_ok("echo '%s' > %s", hosts, scratch_path("hosts"));
}

bool dns_was_asked(void) {
    return socket_is_readable(server_fd);
}
