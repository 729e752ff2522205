#include "loop/blocking.h"

#include <pthread.h>

#include "base/capabilities.h"

struct blocking {
    const char *thread_name;
    size_t max_threads;
    pthread_mutex_t lock;
    pthread_cond_t has_jobs;
    TAILQ_HEAD(, job) jobs;
    size_t threads;
    size_t unfinished;
};

struct blocking *blocking_new(const char *thread_name, size_t max_threads) {
    struct blocking *blocking = calloc(1, sizeof *blocking);
    if (!blocking)
        return NULL;
    blocking->thread_name = thread_name;
    blocking->max_threads = max_threads;
    pthread_mutex_init(&blocking->lock, NULL);
    pthread_cond_init(&blocking->has_jobs, NULL);
    TAILQ_INIT(&blocking->jobs);
    return blocking;
}

static void *run_jobs(void *argument) {
    struct blocking *blocking = argument;
    capabilities_drop_bpf();
    pthread_mutex_lock(&blocking->lock);
    for (;;) {
        while (TAILQ_EMPTY(&blocking->jobs))
            pthread_cond_wait(&blocking->has_jobs, &blocking->lock);
        struct job *job = TAILQ_FIRST(&blocking->jobs);
        TAILQ_REMOVE(&blocking->jobs, job, link);
        pthread_mutex_unlock(&blocking->lock);
        job->work(job);
        pthread_mutex_lock(&blocking->lock);
        blocking->unfinished--;
        loop_post(job->caller, &job->completion);
    }
    return NULL;
}

static int add_thread(struct blocking *blocking) {
    pthread_t thread;
    const int error = pthread_create(&thread, NULL, run_jobs, blocking);
    if (error != 0)
        return -error;
    pthread_setname_np(thread, blocking->thread_name);
    pthread_detach(thread);
    blocking->threads++;
    return 0;
}

static void complete(struct task *task) {
    struct job *job = container_of(task, struct job, completion);
    job->done(job);
}

int blocking_submit(struct blocking *blocking, struct job *job, struct loop *caller) {
    job->caller = caller;
    job->completion = (struct task){.run = complete};

    pthread_mutex_lock(&blocking->lock);
    const bool all_busy = blocking->unfinished >= blocking->threads;
    int result = all_busy && blocking->threads < blocking->max_threads ? add_thread(blocking) : 0;
    if (blocking->threads > 0) {
        TAILQ_INSERT_TAIL(&blocking->jobs, job, link);
        blocking->unfinished++;
        pthread_cond_signal(&blocking->has_jobs);
        result = 0;
    }
    pthread_mutex_unlock(&blocking->lock);
    return result;
}
