#include "loop/blocking.h"

#include <pthread.h>

#include "base/thread.h"

struct blocking {
    struct thread thread;
    const char *thread_name;
    size_t max_threads;
    pthread_mutex_t lock;
    pthread_cond_t has_jobs;
    TAILQ_HEAD(, job) jobs;
    size_t threads;
    size_t unfinished;
};

static void run_jobs(struct thread *thread) {
    struct blocking *blocking = container_of(thread, struct blocking, thread);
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
}

struct blocking *blocking_new(const char *thread_name, size_t max_threads) {
    struct blocking *blocking = calloc(1, sizeof *blocking);
    if (!blocking)
        return NULL;
    blocking->thread.run = run_jobs;
    blocking->thread_name = thread_name;
    blocking->max_threads = max_threads;
    pthread_mutex_init(&blocking->lock, NULL);
    pthread_cond_init(&blocking->has_jobs, NULL);
    TAILQ_INIT(&blocking->jobs);
    return blocking;
}

static int add_thread(struct blocking *blocking) {
    const int result = thread_start(&blocking->thread, blocking->thread_name, NULL);
    blocking->threads += result == 0;
    return result;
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
