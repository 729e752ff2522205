/*
 * The capabilities that loading and attaching a BPF program takes. A thread can drop only its own,
 * so all but the main one do at their start. That one does once it has started a loader.
 */
#pragma once

#include <stdbool.h>

/* Names those that the calling thread lacks, or returns NULL. */
const char *capabilities_missing_for_bpf(void);

/* Without CAP_PERFMON, the verifier of Linux 6.12 refuses to let a program reuse its stack. */
bool capabilities_lack_perfmon(void);

/*
 * Gives them up for the calling thread, if it has them all. Otherwise CAP_NET_ADMIN was granted for
 * `source: client`, and stays. Returns 0 or -errno.
 */
int capabilities_drop_bpf(void);
