#include "service/renewal.h"

#include "base/memory.h"
#include "service/service.h"
#include "tls/ticket.h"

#define INTERVAL_MAX (3 * SECOND)

static void take_sources(struct file_poll *poll) {
    struct service *service = container_of(poll, struct service, renewal.poll);
    struct renewal *renewal = &service->renewal;
    struct certificate_source *table = service->snapshot->certificates;
    ticket_keys_advance(clock_now());
    renewal->sources = alloc_array(HASH_COUNT(table), sizeof(struct certificate_source *));
    hash_for_each (source, renewal->sources ? table : NULL)
        renewal->sources[renewal->count++] = certificate_source_get(source);
}

static void renew_sources(struct file_poll *poll) {
    struct renewal *renewal = container_of(poll, struct renewal, poll);
    for (size_t i = 0; i < renewal->count; i++) {
        certificate_source_renew(renewal->sources[i]);
        certificate_source_put(take_pointer(renewal->sources[i]));
    }
}

static void drop_sources(struct file_poll *poll) {
    struct renewal *renewal = container_of(poll, struct renewal, poll);
    for (size_t i = 0; i < renewal->count; i++)
        certificate_source_put(renewal->sources[i]);
    free(take_pointer(renewal->sources));
    renewal->count = 0;
}

void renewal_schedule(struct service *service) {
    struct file_poll *poll = &service->renewal.poll;
    if (!poll->loop)
        *poll = (struct file_poll){.thread_name = "certificates",
                                   .loop = service->loop,
                                   .max_interval = INTERVAL_MAX,
                                   .begin = take_sources,
                                   .work = renew_sources,
                                   .end = drop_sources};
    file_poll_enable(poll, service->snapshot->certificates != NULL);
}
