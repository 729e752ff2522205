/* Decides, inside the faulty daemon, which call fails. */
#pragma once

#include "base/util.h"

struct fault {
    const char *wrapper;
    const char *name;
    int error;
    bool is_harmless;
};

/* Whether this call is to have the fault; if so, errno is set for it. Any thread. */
bool fault_is_due(const struct fault *fault);

/* Makes this thread's next allocation fail too, if it comes before the test ends the round. */
void fault_next_allocation(void);
bool fault_allocation_is_due(void);
