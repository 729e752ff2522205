/*
 * Looks at the certificate files of the configuration in force about once a second, off the loops.
 * Comparing what stat() says sees through links and works on any file system, which inotify does
 * not.
 */
#pragma once

#include "loop/blocking.h"
#include "tls/certificate_source.h"

struct service;

/* Starts out zeroed. The main loop owns it. */
struct renewal {
    struct timer timer;
    struct job job;
    struct blocking *thread;             /* of its own, since a file server may hang it */
    struct certificate_source **sources; /* that the job has; NULL while none runs */
    size_t count;
    nanos cost; /* the CPU time of the last job */
};

/* For after each change of configuration. One without TLS has no timer and no thread. */
void renewal_schedule(struct service *service);
