/* Follows the certificate files of the configuration in force. */
#pragma once

#include "service/file_poll.h"
#include "tls/certificate_source.h"

struct service;

/* Starts out zeroed. The main loop owns it. */
struct renewal {
    struct file_poll poll;
    struct certificate_source **sources; /* that the round has */
    size_t count;
};

/* For after each change of configuration. One without TLS has no timer and no thread. */
void renewal_schedule(struct service *service);
