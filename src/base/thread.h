/* Every thread but the main one starts here, and so runs without the capabilities for BPF. */
#pragma once

#include <pthread.h>

/* Part of its owner. Several detached threads may share one. */
struct thread {
    void (*run)(struct thread *thread);
};

/* The thread is detached if `joinable` is NULL. Returns 0 or -errno. */
int thread_start(struct thread *thread, const char *name, pthread_t *joinable);
