/* Checked two-way traffic in the background, to an address that echoes: an echo listener, or a
 * proxy in front of an echo server. Any refusal, reset, stall or wrong byte fails the test. */
#pragma once

#include "base/util.h"

struct traffic_totals {
    uint64_t bytes;       /* that came back right */
    uint64_t connections; /* that ended in order */
};

/* `lasting` clients keep one connection each; `churning` ones connect, exchange and close, over
 * and over. Messages run from one byte to sizes that are spliced. It is paced, to leave the CPUs
 * to other tests. Returns once every client has made an exchange. */
struct traffic *traffic_start(const char *address, unsigned lasting, unsigned churning);

/* Waits until every client has made one more whole exchange. */
void traffic_expect_progress(struct traffic *traffic);

/* Ends every connection in order. */
struct traffic_totals traffic_finish(struct traffic *traffic);
void traffic_finish_all(void);
