#include "service/access_log_reopen.h"

#include <errno.h>

#include "base/log_file.h"
#include "base/sink.h"

struct reopening {
    struct job job;
    struct service *service;
    int fd;
    char destination[];
};

static void reopen(struct job *job) {
    struct reopening *reopening = container_of(job, struct reopening, job);
    reopening->fd = log_file_open(reopening->destination);
}

static void on_reopened(struct job *job) {
    cleanup_free struct reopening *reopening = container_of(job, struct reopening, job);
    cleanup_close int fd = reopening->fd;
    const char *wanted = service_config(reopening->service)->log.access;
    if (!wanted || strcmp(wanted, reopening->destination) != 0)
        return; /* a reload came in between */
    const int result = fd < 0 ? fd : sink_redirect(reopening->service->access_sink, fd);
    if (result < 0)
        log_error("cannot reopen the access log %s: %s; still writing to the old file", wanted,
                  strerror(-result));
    else
        log_info("reopened the access log %s", wanted);
}

void access_log_reopen(struct service *service) {
    const char *destination = service_config(service)->log.access;
    if (!destination)
        return;
    const size_t size = strlen(destination) + 1;
    struct reopening *reopening = malloc(sizeof *reopening + size);
    int result = -ENOMEM;
    if (reopening) {
        *reopening =
            (struct reopening){.job = {.work = reopen, .done = on_reopened}, .service = service};
        memcpy(reopening->destination, destination, size);
        result = blocking_submit(service->files, &reopening->job, service->loop);
    }
    if (result < 0) {
        log_error("cannot reopen the access log: %s", strerror(-result));
        free(reopening);
    }
}
