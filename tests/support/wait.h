/* Waiting on conditions. Deadlines are generous, because only a failing test reaches them. */
#pragma once

#include <criterion/criterion.h>

/* The limit on every wait and on every blocking socket call. */
#define PATIENCE_SECONDS 30

double now_seconds(void);

/* For letting a timeout pass or pacing a peer; never for waiting until something is done. */
void pause_seconds(double seconds);

/* Pauses before another try, longer as the wait goes on. False once patience has run out. */
bool wait_again(double started);

/* Evaluates the condition until it holds. `eventually_or` takes the failure's message. */
#define eventually(condition) eventually_or(condition, "never became true: %s", #condition)
#define eventually_or(condition, ...)                                                              \
    do {                                                                                           \
        const double wait_started = now_seconds();                                                 \
        while (!(condition))                                                                       \
            if (!wait_again(wait_started))                                                         \
                cr_assert_fail(__VA_ARGS__);                                                       \
    } while (0)
