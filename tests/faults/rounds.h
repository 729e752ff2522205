/*
 * The test's side of script.h:
 *
 *     faults_prepare(SCOPE_CONTROL, 3);
 *     struct culvertd *daemon = faulty_start(yaml);
 *     do {
 *         fault_arm(daemon);
 *         ... act ...
 *         fault_disarm();
 *         ... check ...
 *     } while (fault_fired());
 *
 * A test that fails prints its last fault, with a command that shows the place. In the environment,
 * FAULT_DEPTH=32 tells more places apart, which takes longer, and FAULT_TRACE=1 lists each fault.
 */
#pragma once

#include "faults/script.h"
#include "support/culvertd.h"

void faults_prepare(enum fault_scope scope, unsigned depth);

/* The name "server.test" resolves to 127.0.0.1. */
printf_like(1, 2) struct culvertd *faulty_start(const char *yaml, ...);

void fault_arm(const struct culvertd *daemon);
void fault_disarm(void);

/* These are about the round that fault_disarm() has ended. */
bool fault_fired(void);
bool fault_may_cost_a_connection(void);

/* Demands that each of these, such as "ENOMEM from malloc", was among the test's faults. */
void expect_faults(const char *const *names);
