#include "unit/simulation.h"

#include "unit/fixtures.h"

struct loop *simulated_loop;
_Atomic nanos simulated_now;

static nanos read_clock(void) {
    return simulated_now;
}

struct loop *new_simulated_loop(const struct loop_descriptors *inherited) {
    struct loop *loop;
    cr_assert_eq(loop_new("simulated", read_clock, inherited, &loop), 0);
    return loop;
}

void simulation_start(void) {
    limit_test_time();
    simulated_now = DAY;
    simulated_loop = new_simulated_loop(NULL);
}

void simulation_stop(void) {
    loop_free(take_pointer(simulated_loop));
}

void turn(void) {
    loop_turn(simulated_loop, false);
}

void pass_time(nanos duration) {
    simulated_now += duration;
    turn();
}
