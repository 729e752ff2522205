/* One loop on a clock that moves only when the test says so. The test's thread turns it. */
#pragma once

#include <criterion/criterion.h>

#include "loop/loop.h"
#include "support/wait.h"

extern struct loop *simulated_loop;
extern _Atomic nanos simulated_now;

/* A suite's .init and .fini. */
void simulation_start(void);
void simulation_stop(void);

/* Another loop on the same clock. `inherited` may be NULL. */
struct loop *new_simulated_loop(const struct loop_descriptors *inherited);

/* One turn, without sleeping. */
void turn(void);

/* Moves the clock in one jump, then turns once. */
void pass_time(nanos duration);

/* For what takes real time: the kernel, or another thread. The simulated clock stands still. */
#define turn_until(condition) eventually((turn(), (condition)))
