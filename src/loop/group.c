#include "loop/group.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>

struct member {
    struct group *group;
    struct loop *loop;
    pthread_t thread;
    struct task park;
};

struct group {
    size_t size;
    size_t started;
    pthread_barrier_t barrier; /* for the members and their owner */
    struct member members[];
};

/* The first meeting says that all are parked, the second lets them go. */
static void stand_still(struct task *task) {
    struct member *member = container_of(task, struct member, park);
    loop_set_parked(member->loop, true);
    pthread_barrier_wait(&member->group->barrier);
    pthread_barrier_wait(&member->group->barrier);
    loop_set_parked(member->loop, false);
}

struct group *group_new(const char *role, size_t size) {
    struct group *group = calloc(1, sizeof *group + size * sizeof group->members[0]);
    if (!group)
        return NULL;
    pthread_barrier_init(&group->barrier, NULL, (unsigned)size + 1);
    for (; group->size < size; group->size++) {
        char name[32];
        snprintf(name, sizeof name, "%s-%zu", role, group->size);
        struct loop *loop = loop_new(name, clock_now);
        if (!loop) {
            group_free(group);
            return NULL;
        }
        group->members[group->size] =
            (struct member){.group = group, .loop = loop, .park.run = stand_still};
    }
    return group;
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

static void *run_member(void *loop) {
    loop_run(loop);
    return NULL;
}

int group_start(struct group *group) {
    for (; group->started < group->size; group->started++) {
        struct member *member = &group->members[group->started];
        const int error = pthread_create(&member->thread, NULL, run_member, member->loop);
        if (error != 0)
            return -error;
        pthread_setname_np(member->thread, loop_name(member->loop));
    }
    return 0;
}

void group_stop(struct group *group) {
    for (size_t i = 0; i < group->started; i++)
        loop_stop(group->members[i].loop);
    for (size_t i = 0; i < group->started; i++)
        pthread_join(group->members[i].thread, NULL);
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

static void travel(struct tour *tour) {
    const bool is_over = tour->index == tour->group->size;
    loop_post(is_over ? tour->home : group_loop(tour->group, tour->index), &tour->task);
}

static void arrive(struct task *task) {
    struct tour *tour = container_of(task, struct tour, task);
    if (tour->index == tour->group->size) {
        tour->done(tour);
        return;
    }
    if (!tour->visit || tour->visit(tour, tour->index))
        tour->index++;
    travel(tour);
}

void group_tour(const struct group *group, struct tour *tour, struct loop *home) {
    tour->task = (struct task){.run = arrive};
    tour->group = group;
    tour->home = home;
    tour->index = 0;
    travel(tour);
}
