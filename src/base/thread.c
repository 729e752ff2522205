#include "base/thread.h"

#include "base/capabilities.h"

static void *enter(void *argument) {
    struct thread *thread = argument;
    capabilities_drop_bpf();
    thread->run(thread);
    return NULL;
}

int thread_start(struct thread *thread, const char *name, pthread_t *joinable) {
    pthread_t id;
    const int error = pthread_create(&id, NULL, enter, thread);
    if (error != 0)
        return -error;
    pthread_setname_np(id, name);
    if (joinable)
        *joinable = id;
    else
        pthread_detach(id);
    return 0;
}
