#include "unit/simulation.h"

#include "unit/fixtures.h"

struct loop *simulated_loop;
_Atomic nanos simulated_now;

static nanos read_clock(void) {
    return simulated_now;
}

void simulation_start(void) {
    limit_test_time();
    simulated_now = DAY;
    simulated_loop = loop_new("simulated", read_clock);
    cr_assert(simulated_loop);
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
