/*
 * Lets Criterion run under ThreadSanitizer, on x86-64.
 *
 * Criterion maps the memory that it shares with each test at 0x200000000000 plus rand_r() steps of
 * 16 MiB. Nearly all of that range is the sanitizer's own, and Criterion aborts. So its calls, and
 * only those, get a number that leads to the range that the sanitizer leaves to programs.
 */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#ifdef __SANITIZE_THREAD__

#define STEPS_TO_FREE_RANGE ((0x550000000000 - 0x200000000000) >> 24)
#define STEPS_IN_FREE_RANGE 4096

int rand_r(unsigned *seed) {
    int (*const real_rand_r)(unsigned *) = dlsym(RTLD_NEXT, "rand_r");
    const int number = real_rand_r(seed);
    Dl_info caller;
    if (dladdr(__builtin_return_address(0), &caller) && strstr(caller.dli_fname, "libcriterion"))
        return STEPS_TO_FREE_RANGE + number % STEPS_IN_FREE_RANGE;
    return number;
}

/* Threads that still run end with the test. Its teardown looks at every descriptor, also those
 * that they are opening or closing, and is content with EBADF. */
const char *__tsan_default_suppressions(void);
const char *__tsan_default_suppressions(void) {
    return "thread:pthread_create\nrace:sockets_reset_all\n";
}

#endif
