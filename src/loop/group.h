/* A set of loops with a thread each. One thread, outside the group, owns it. */
#pragma once

#include "loop/loop.h"

struct group;

/* The loops are named ROLE-0, ROLE-1 and so on; there may be none. Returns NULL with errno set. */
struct group *group_new(const char *role, size_t size);

/* Stops the threads first, if they run. */
void group_free(struct group *group);

size_t group_size(const struct group *group);
struct loop *group_loop(const struct group *group, size_t index);

/* Returns 0 or -errno. */
int group_start(struct group *group);

/* Lets each loop run the tasks that it has, and waits for the threads to end. */
void group_stop(struct group *group);

/*
 * Waits until every loop has run the tasks that it had and stands still. Until group_unpark(), the
 * caller may touch their objects.
 */
void group_park(struct group *group);
void group_unpark(struct group *group);

/*
 * Visits a group's loops one after another, each on its own thread, then reports back home. Only
 * one thread has the tour at a time, so what it gathers needs no lock.
 */
struct tour {
    /* Returns false to be called again on the same loop, in its next turn. May be NULL. */
    bool (*visit)(struct tour *tour, size_t index);
    void (*done)(struct tour *tour);

    struct task task;
    const struct group *group;
    struct loop *home;
    size_t index;
};

void group_tour(const struct group *group, struct tour *tour, struct loop *home);
