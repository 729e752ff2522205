#include "support/takeover.h"

#include <signal.h>

#include "support/scratch.h"
#include "support/sockets.h"

void takeover_order(const char *order) {
    file_write(scratch_path(order), "\n");
}

bool takeover_began(void) {
    return access(scratch_path(TAKEOVER_BEGAN_MARK), F_OK) == 0;
}

static bool is_stopped(const struct process *process) {
    return strstr(file_read(format("/proc/%d/status", process->pid)), "State:\tT");
}

int takeover_hold(const struct culvertd *daemon) {
    takeover_order(TAKEOVER_STOP);
    const int request = control_send(daemon, "upgrade");
    eventually(is_stopped(daemon->process) || socket_is_readable(request));
    if (!is_stopped(daemon->process))
        cr_assert_fail("the upgrade ended before its exec: %s", receive_to_eof(request));
    return request;
}

json_t *takeover_release(const struct culvertd *daemon, int request) {
    culvertd_signal(daemon, SIGCONT);
    return control_receive(request);
}
