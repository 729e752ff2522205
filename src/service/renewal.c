#include "service/renewal.h"

#include "base/memory.h"
#include "service/service.h"
#include "tls/ticket.h"

/* With thousands of files the interval grows, to keep to a hundredth of a CPU. */
#define INTERVAL_MIN SECOND
#define INTERVAL_MAX (3 * SECOND)
#define INTERVAL_PER_COST 100

static nanos thread_time(void) {
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return used.tv_sec * SECOND + used.tv_nsec;
}

static void renew_all(struct job *job) {
    struct renewal *renewal = container_of(job, struct renewal, job);
    const nanos before = thread_time();
    for (size_t i = 0; i < renewal->count; i++) {
        certificate_source_renew(renewal->sources[i]);
        certificate_source_put(take_pointer(renewal->sources[i]));
    }
    renewal->cost = thread_time() - before;
}

static void end_round(struct job *job) {
    struct service *service = container_of(job, struct service, renewal.job);
    struct renewal *renewal = &service->renewal;
    for (size_t i = 0; i < renewal->count; i++)
        certificate_source_put(renewal->sources[i]);
    free(take_pointer(renewal->sources));
    renewal->count = 0;
    renewal_schedule(service);
}

static void start_round(struct timer *timer) {
    struct service *service = container_of(timer, struct service, renewal.timer);
    struct renewal *renewal = &service->renewal;
    struct certificate_source *table = service->snapshot->certificates;
    ticket_keys_advance(clock_now());
    renewal->job = (struct job){.work = renew_all, .done = end_round};
    renewal->thread = renewal->thread ?: blocking_new("certificates", 1);
    renewal->sources = alloc_array(HASH_COUNT(table), sizeof(struct certificate_source *));
    hash_for_each (source, renewal->sources ? table : NULL)
        renewal->sources[renewal->count++] = certificate_source_get(source);
    if (!renewal->thread || !renewal->sources ||
        blocking_submit(renewal->thread, &renewal->job, service->loop) < 0)
        end_round(&renewal->job);
}

void renewal_schedule(struct service *service) {
    struct renewal *renewal = &service->renewal;
    if (renewal->sources)
        return;
    const nanos interval = MIN(MAX(renewal->cost * INTERVAL_PER_COST, INTERVAL_MIN), INTERVAL_MAX);
    renewal->timer.fire = start_round;
    loop_set_timer(service->loop, &renewal->timer,
                   service->snapshot->certificates ? loop_now(service->loop) + interval : NEVER);
}
