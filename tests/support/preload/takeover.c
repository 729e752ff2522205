/* Preloaded into culvertd, to disturb the image that an upgrade has just exec'd. It is built
 * without sanitizers. Orders are files in a folder, so following one needs no descriptor. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/preload/takeover.h"

static const char *folder; /* NULL at a first start and in a rehearsal */

static const char *path_of(const char *name, char path[static PATH_MAX]) {
    snprintf(path, PATH_MAX, "%s/%s", folder, name);
    return path;
}

/* An order is removed as it is followed, so the fall-back does not meet it again. */
static bool take_order(const char *name) {
    return folder && unlink(path_of(name, (char[PATH_MAX]){0})) == 0;
}

/* The loader has finished by now. The copies close at an exec, for the next loader's sake. */
static void use_up_descriptors(void) {
    while (fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) >= 0)
        continue;
}

__attribute__((constructor)) static void on_load(void) {
    if (!getenv("CULVERT_STATE_FD") || getenv("CULVERT_REHEARSE"))
        return;
    folder = getenv(TAKEOVER_FOLDER_VARIABLE);
    if (!folder)
        return;
    char path[PATH_MAX];
    mkdir(path_of(TAKEOVER_BEGAN_MARK, path), 0700);
    if (take_order(TAKEOVER_STOP))
        raise(SIGSTOP);
    if (access(path_of(TAKEOVER_NO_DESCRIPTORS, path), F_OK) == 0)
        use_up_descriptors();
}

/* No traffic can run before the image has started a thread. */
int pthread_create(pthread_t *thread, const pthread_attr_t *attr, void *(*start_routine)(void *),
                   void *arg) {
    if (take_order(TAKEOVER_CRASH))
        abort();
    if (take_order(TAKEOVER_FAIL))
        return EAGAIN;
    if (take_order(TAKEOVER_HANG))
        for (;;)
            sleep(1);
    __typeof__(pthread_create) *const next = dlsym(RTLD_NEXT, "pthread_create");
    return next(thread, attr, start_routine, arg);
}
