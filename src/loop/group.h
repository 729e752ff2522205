/* A set of loops with a thread each. One thread, outside the group, owns it. */
#pragma once

#include "base/state.h"
#include "loop/loop.h"

struct group;

/*
 * The loops are named ROLE-0, ROLE-1 and so on; there may be none. `inherited` is NULL, or has the
 * descriptors of each.
 */
int group_new(const char *role, size_t size, const struct loop_descriptors *inherited,
              struct group **made);

/* Saves each loop's descriptors as a record of that kind. */
void group_save(const struct group *group, struct state_writer *writer, enum state_kind kind);

/* Whether the state, which may be NULL, has all the loops for a group of that size. */
bool group_is_saved(const struct state_reader *reader, enum state_kind kind, size_t size);

/* A group of those loops if so. Otherwise it has new ones, and the saved descriptors go to
 * `unused`. */
int group_restore(const char *role, size_t size, const struct state_reader *reader,
                  enum state_kind kind, struct buffer *unused, struct group **made);

/* Stops the threads first, if they run. */
void group_free(struct group *group);

size_t group_size(const struct group *group);
struct loop *group_loop(const struct group *group, size_t index);

/* The threads start parked. After a failure, the process can only exit or exec. */
int group_start(struct group *group);

/* Lets each loop run the tasks that it has, and waits for the threads to end. */
void group_stop(struct group *group);

/*
 * Waits until every loop has run the tasks that it had and is blocked. Until group_unpark(), the
 * caller may touch their objects.
 */
void group_park(struct group *group);
void group_unpark(struct group *group);

/*
 * Runs a function on each of a group's loops in turn, then reports to the loop that asked. Only one
 * thread has the visit at a time, so what it gathers needs no lock.
 */
struct loop_visit {
    /* Returns false to be called again on the same loop, in its next turn. May be NULL. */
    bool (*each)(struct loop_visit *visit, size_t index);
    void (*done)(struct loop_visit *visit);

    struct task task;
    const struct group *group;
    struct loop *caller;
    size_t index;
};

void group_for_each_loop(const struct group *group, struct loop_visit *visit, struct loop *caller);
