#include "daemon/signals.h"

#include <errno.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "service/access_log_reopen.h"

static sigset_t handled_signals(void) {
    static const int handled[] = {SIGTERM, SIGINT, SIGHUP, SIGUSR1, SIGUSR2, SIGCHLD};
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < ARRAY_SIZE(handled); i++)
        sigaddset(&set, handled[i]);
    return set;
}

void signals_block(void) {
    const sigset_t set = handled_signals();
    sigprocmask(SIG_BLOCK, &set, NULL);
    signal(SIGPIPE, SIG_IGN); /* splice() has no MSG_NOSIGNAL */
    signal(SIGXFSZ, SIG_IGN); /* a log at its size limit only drops lines */
    signal(SIGCHLD, SIG_DFL); /* if it were ignored, a rehearsal would leave no exit status */
}

static void reload_on_hangup(struct daemon *daemon);

static void on_reloaded(struct reload *reload, int result, const char *lines) {
    (void)result, (void)lines;
    struct daemon *daemon = container_of(reload, struct daemon, hangup);
    if (rerun_finish(&daemon->hangups))
        reload_on_hangup(daemon);
}

static void reload_on_hangup(struct daemon *daemon) {
    daemon->hangup =
        (struct reload){.service = &daemon->service, .flags = daemon->flags, .done = on_reloaded};
    reload_start(&daemon->hangup);
}

/* As PID 1 of a namespace, the daemon inherits orphans too. */
static void reap_children(struct daemon *daemon) {
    int status;
    pid_t child;
    while ((child = waitpid(-1, &status, WNOHANG)) > 0)
        upgrade_note_exit(&daemon->upgrades, child, status);
}

static void act_on(struct daemon *daemon, uint32_t number) {
    if (number == SIGTERM || number == SIGINT)
        stop_request(&daemon->stop, &daemon->service);
    else if (number == SIGHUP && rerun_request(&daemon->hangups))
        reload_on_hangup(daemon);
    else if (number == SIGUSR1)
        access_log_reopen(&daemon->service);
    else if (number == SIGUSR2)
        upgrade_start(&daemon->upgrades, NULL);
    else if (number == SIGCHLD)
        reap_children(daemon);
}

static void on_signals(struct watch *watch, uint32_t events) {
    (void)events;
    struct daemon *daemon = container_of(watch, struct daemon, signal_watch);
    struct signalfd_siginfo info;
    while (read(daemon->upgrades.signal_fd, &info, sizeof info) == sizeof info)
        act_on(daemon, info.ssi_signo);
}

int signals_watch(struct daemon *daemon, int fd) {
    struct loop *loop = daemon->service.loop;
    const sigset_t set = handled_signals();
    if (fd >= 0) /* an image that failed to take over may have registered it */
        epoll_ctl(loop_descriptors(loop).epoll, EPOLL_CTL_DEL, fd, NULL);
    fd = daemon->upgrades.signal_fd = signalfd(fd, &set, SFD_CLOEXEC | SFD_NONBLOCK);
    return fd < 0 ? -errno : loop_watch(loop, fd, EPOLLIN | EPOLLET, &daemon->signal_watch);
}

void signals_enable(struct daemon *daemon) {
    daemon->signal_watch.ready = on_signals;
    on_signals(&daemon->signal_watch, EPOLLIN);
}
