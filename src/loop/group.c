#include "loop/group.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>

#include "base/thread.h"

struct member {
    struct group *group;
    struct loop *loop;
    struct thread thread;
    pthread_t id;
    struct task park;
};

struct group {
    size_t size;
    size_t started;
    pthread_barrier_t barrier; /* for the members and their owner */
    struct member members[];
};

/* The first wait says that all are parked, the second lets them go. */
static void park(struct task *task) {
    struct member *member = container_of(task, struct member, park);
    loop_set_parked(member->loop, true);
    pthread_barrier_wait(&member->group->barrier);
    pthread_barrier_wait(&member->group->barrier);
    loop_set_parked(member->loop, false);
}

int group_new(const char *role, size_t size, const struct loop_descriptors *inherited,
              struct group **made) {
    struct group *group = calloc(1, sizeof *group + size * sizeof group->members[0]);
    if (!group)
        return -ENOMEM;
    pthread_barrier_init(&group->barrier, NULL, (unsigned)size + 1);
    for (; group->size < size; group->size++) {
        struct member *member = &group->members[group->size];
        *member = (struct member){.group = group, .park.run = park};
        char name[32];
        snprintf(name, sizeof name, "%s-%zu", role, group->size);
        const int result =
            loop_new(name, clock_now, inherited ? &inherited[group->size] : NULL, &member->loop);
        if (result < 0) {
            group_free(group);
            return result;
        }
    }
    *made = group;
    return 0;
}

void group_free(struct group *group) {
    if (!group)
        return;
    group_stop(group);
    for (size_t i = 0; i < group->size; i++)
        loop_free(group->members[i].loop);
    pthread_barrier_destroy(&group->barrier);
    free(group);
}

size_t group_size(const struct group *group) {
    return group->size;
}

struct loop *group_loop(const struct group *group, size_t index) {
    return group->members[index].loop;
}

/* An inherited epoll set reports each edge only once, so no loop may turn before its time. */
static void run_member(struct thread *thread) {
    struct member *member = container_of(thread, struct member, thread);
    pthread_barrier_wait(&member->group->barrier);
    loop_run(member->loop);
}

int group_start(struct group *group) {
    for (; group->started < group->size; group->started++) {
        struct member *member = &group->members[group->started];
        member->thread.run = run_member;
        const int result = thread_start(&member->thread, loop_name(member->loop), &member->id);
        if (result < 0)
            return result;
    }
    return 0;
}

void group_stop(struct group *group) {
    for (size_t i = 0; i < group->started; i++)
        loop_stop(group->members[i].loop);
    for (size_t i = 0; i < group->started; i++)
        pthread_join(group->members[i].id, NULL);
    group->started = 0;
}

void group_park(struct group *group) {
    for (size_t i = 0; i < group->size; i++)
        loop_post(group->members[i].loop, &group->members[i].park);
    pthread_barrier_wait(&group->barrier);
}

void group_unpark(struct group *group) {
    pthread_barrier_wait(&group->barrier);
}

static void post_next(struct loop_visit *visit) {
    const bool is_over = visit->index == visit->group->size;
    loop_post(is_over ? visit->caller : group_loop(visit->group, visit->index), &visit->task);
}

static void run_visit(struct task *task) {
    struct loop_visit *visit = container_of(task, struct loop_visit, task);
    if (visit->index == visit->group->size) {
        visit->done(visit);
        return;
    }
    if (!visit->each || visit->each(visit, visit->index))
        visit->index++;
    post_next(visit);
}

void group_for_each_loop(const struct group *group, struct loop_visit *visit, struct loop *caller) {
    visit->task = (struct task){.run = run_visit};
    visit->group = group;
    visit->caller = caller;
    visit->index = 0;
    post_next(visit);
}

#define OBJECT struct loop_descriptors
static const struct state_field loop_fields[] = {STATE_FD(1, epoll), STATE_FD(2, wake), {0}};
#undef OBJECT

void group_save(const struct group *group, struct state_writer *writer, enum state_kind kind) {
    for (size_t i = 0; i < group->size; i++) {
        const struct loop_descriptors fds = loop_descriptors(group->members[i].loop);
        const size_t record = state_begin(writer, kind);
        state_put_fields(writer, loop_fields, &fds);
        state_end(writer, record);
    }
}

static struct loop_descriptors read_loop(struct state_record record) {
    struct loop_descriptors fds = {-1, -1};
    state_get_fields(record, loop_fields, &fds);
    return fds;
}

bool group_is_saved(const struct state_reader *reader, enum state_kind kind, size_t size) {
    if (!reader)
        return false;
    state_for_each_record (record, reader, kind)
        if (read_loop(record).epoll < 0 || read_loop(record).wake < 0)
            return false;
    return state_count(reader, kind) == size;
}

int group_restore(const char *role, size_t size, const struct state_reader *reader,
                  enum state_kind kind, struct buffer *unused, struct group **made) {
    if (!reader)
        return group_new(role, size, NULL, made);
    cleanup_buffer struct buffer kept = {0};
    struct buffer *saved = group_is_saved(reader, kind, size) ? &kept : unused;
    state_for_each_record (record, reader, kind) {
        const struct loop_descriptors fds = read_loop(record);
        buffer_append(saved, &fds, sizeof fds);
    }
    return saved->failed ? -ENOMEM : group_new(role, size, (const void *)kept.data, made);
}
