#include "support/wait.h"

#include <errno.h>
#include <time.h>

#include "base/util.h"

double now_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

void pause_seconds(double seconds) {
    struct timespec left = {.tv_sec = seconds, .tv_nsec = (seconds - (time_t)seconds) * 1e9};
    while (nanosleep(&left, &left) < 0 && errno == EINTR)
        continue;
}

bool wait_again(double started) {
    const double waited = now_seconds() - started;
    pause_seconds(MIN(0.002 + waited / 4, 0.1));
    return waited < PATIENCE_SECONDS;
}
