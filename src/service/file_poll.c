#include "service/file_poll.h"

#define INTERVAL_MIN SECOND
#define INTERVAL_PER_COST 100

static void work(struct job *job) {
    struct file_poll *poll = container_of(job, struct file_poll, job);
    const nanos before = clock_read(CLOCK_THREAD_CPUTIME_ID);
    poll->work(poll);
    poll->cost = clock_read(CLOCK_THREAD_CPUTIME_ID) - before;
}

static void end_round(struct job *job) {
    struct file_poll *poll = container_of(job, struct file_poll, job);
    poll->is_in_round = false;
    poll->end(poll);
    file_poll_enable(poll, poll->is_enabled);
}

static void begin_round(struct timer *timer) {
    struct file_poll *poll = container_of(timer, struct file_poll, timer);
    poll->is_in_round = true;
    poll->begin(poll);
    poll->job = (struct job){.work = work, .done = end_round};
    poll->thread = poll->thread ?: blocking_new(poll->thread_name, 1);
    if (!poll->thread || blocking_submit(poll->thread, &poll->job, poll->loop) < 0)
        end_round(&poll->job);
}

void file_poll_start(struct file_poll *poll) {
    poll->is_enabled = true;
    begin_round(&poll->timer);
}

void file_poll_enable(struct file_poll *poll, bool enabled) {
    poll->is_enabled = enabled;
    if (poll->is_in_round)
        return;
    const nanos interval =
        MIN(MAX(poll->cost * INTERVAL_PER_COST, INTERVAL_MIN), poll->max_interval);
    poll->timer.fire = begin_round;
    loop_set_timer(poll->loop, &poll->timer, enabled ? loop_now(poll->loop) + interval : NEVER);
}
