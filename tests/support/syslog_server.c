#include "support/syslog_server.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "support/scratch.h"
#include "support/wait.h"

static bool is_isolated;

void syslog_isolate(void) {
    if (unshare(CLONE_NEWNS) < 0)
        cr_skip_test("needs root, for a mount namespace: %s", strerror(errno));
    cr_assert_eq(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL), 0);
    cleanup_close int null = open("/dev/null", O_PATH | O_CLOEXEC);
    cr_assert_eq(mount("tmpfs", "/dev", "tmpfs", 0, NULL), 0);
    is_isolated = true;
    close(creat("/dev/null", 0666));
    cr_assert_eq(mount(format("/proc/self/fd/%d", null), "/dev/null", NULL, MS_BIND, NULL), 0);
}

int syslog_listen(void) {
    cr_assert(is_isolated, "call syslog_isolate first");
    const struct sockaddr_un name = {.sun_family = AF_UNIX, .sun_path = "/dev/log"};
    unlink(name.sun_path);
    const int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    cr_assert_eq(bind(fd, (const struct sockaddr *)&name, sizeof name), 0);
    return fd;
}

const char *syslog_receive(int fd) {
    char message[8 * KIB] = "";
    cr_assert_eq(poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, PATIENCE_SECONDS * 1000), 1,
                 "no syslog message came");
    cr_assert_gt(recv(fd, message, sizeof message - 1, 0), 0);
    return format("%s", message);
}
