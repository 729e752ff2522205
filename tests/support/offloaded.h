/* Connections that the kernel forwards, in a rig. Without root or the kernel for it, a test that
 * uses these is skipped. */
#pragma once

#include "support/proxied.h"

/* A key of `tuning`. The usual table is 30 MB, which the kernel would clear for every test. */
#define SMALL_TABLE "offload_connections: 256"

void skip_unless_offload_is_possible(void);

/* Like proxied_start(), with `offload: true`. proxied_link() then waits for the hand-over. */
struct proxied offloaded_start(const struct rig *rig, const char *settings, const char *keys);

/* For a file of the test's own, with the listener "front". Returns once offload is available. */
printf_like(2, 3) struct culvertd *offloaded_start_daemon(const struct rig *rig, const char *yaml,
                                                          ...);
void offload_await_available(struct culvertd *daemon);

bool is_offloaded(const struct culvertd *daemon, int client);

/* Makes small exchanges, of which the server's part is last, until the kernel has the connection.
 */
void offload_hand_over(const struct culvertd *daemon, struct link link);

/* What all of this test's hand-overs have sent in each direction. */
size_t offload_hand_over_bytes(void);

/* Streams pass both ways while the daemon is stopped, so the kernel must be forwarding them. */
void expect_forwarded(const struct culvertd *daemon, struct link link);

/* Both of the daemon's sockets get answers to their keepalive probes, or they would time out. */
void expect_probes_answered(const struct rig *rig, const struct proxied *proxy);

/* Both ends send a stream at once and finish. Each arrives whole, with right checksums. */
void expect_whole_streams(const struct proxied *proxy, struct link link);
