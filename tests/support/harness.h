/* The one header that a system test includes.
 *
 *     SystemTest(relay, passes_bytes_on) {
 *         const struct proxied proxy = proxied_start("", "");
 *         const struct link link = proxied_link(&proxy);
 *         send_text(link.client, "hello");
 *         expect_text(link.server, "hello");
 *     }
 *
 * Each test is a process of its own, so strings, JSON values and sockets need no freeing. Helpers
 * fail the test instead of returning errors; call them from the test's own thread unless their
 * header says otherwise.
 *
 * After the body, the sockets that it left open are reset, and every daemon that still runs must
 * come to rest (rest.h) and exit cleanly on SIGTERM. A failed test prints each daemon's log. */
#pragma once

#include <criterion/criterion.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "support/background.h"
#include "support/control.h"
#include "support/culvertd.h"
#include "support/netns.h"
#include "support/payload.h"
#include "support/process.h"
#include "support/proxied.h"
#include "support/rest.h"
#include "support/scratch.h"
#include "support/sockets.h"
#include "support/traffic.h"
#include "support/wait.h"

/* Sanitizers keep freed memory and records of their own, and make every exec slow. */
#if defined __SANITIZE_ADDRESS__ || defined __SANITIZE_THREAD__
#define SANITIZED true
#else
#define SANITIZED false
#endif

#define SystemTest(suite, name)                                                                    \
    static void suite##_##name##_body(void);                                                       \
    HARNESS_CASE(suite, name, suite##_##name##_body, true, true, OFFLOAD_NONE)                     \
    static void suite##_##name##_body(void)

/* Four tests from one body: splice and io_uring, each allowed and off. The harness writes the
 * file's `tuning` key. */
#define DataPathTest(suite, name)                                                                  \
    static void suite##_##name##_body(void);                                                       \
    HARNESS_CASE(suite, name##__splice_uring, suite##_##name##_body, true, true, OFFLOAD_NONE)     \
    HARNESS_CASE(suite, name##__splice_plain, suite##_##name##_body, true, false, OFFLOAD_NONE)    \
    HARNESS_CASE(suite, name##__copy_uring, suite##_##name##_body, false, true, OFFLOAD_NONE)      \
    HARNESS_CASE(suite, name##__copy_plain, suite##_##name##_body, false, false, OFFLOAD_NONE)     \
    static void suite##_##name##_body(void)

/* A SystemTest, and one more case in which the kernel forwards what proxied_link() returns. */
#define RelayTest(suite, name)                                                                     \
    static void suite##_##name##_body(void);                                                       \
    HARNESS_CASE(suite, name##__offloaded, suite##_##name##_body, true, true, OFFLOAD_PLAIN)       \
    SystemTest(suite, name)

/* The same for a DataPathTest. */
#define RelayPathTest(suite, name)                                                                 \
    static void suite##_##name##_body(void);                                                       \
    HARNESS_CASE(suite, name##__offloaded, suite##_##name##_body, true, true, OFFLOAD_PLAIN)       \
    DataPathTest(suite, name)

/* A RelayPathTest that also runs offloaded over lossy links. */
#define StreamTest(suite, name)                                                                    \
    static void suite##_##name##_body(void);                                                       \
    HARNESS_CASE(suite, name##__offloaded_lossy, suite##_##name##_body, true, true, OFFLOAD_LOSSY) \
    RelayPathTest(suite, name)

/* Criterion does not count what fails in `.fini`, so the closing checks are part of the test. */
#define HARNESS_CASE(suite, name, body, ...)                                                       \
    Test(suite, name, .fini = harness_clean_up) {                                                  \
        harness_run(#suite "/" #name, body, (struct data_path){__VA_ARGS__});                      \
    }

enum offload_case {
    OFFLOAD_NONE,
    OFFLOAD_PLAIN, /* IPv4 over veth */
    OFFLOAD_LOSSY, /* IPv6 over lossy links */
};

struct data_path {
    bool splice;
    bool io_uring;
    enum offload_case offload;
};

/* What this test lets its daemons use. */
struct data_path harness_data_path(void);

/* A test is killed after three minutes, unless it asks for longer. */
void harness_allow_seconds(unsigned seconds);

/* A line to print if the test fails, such as how to repeat it. */
void harness_note_on_failure(const char *note);

void skip_unless_root(const char *needed_for);

/* Raises the test's own limit on descriptors to this many, or skips the test. */
void harness_need_descriptors(rlim_t count);

void harness_run(const char *name, void (*body)(void), struct data_path path);
void harness_clean_up(void);
