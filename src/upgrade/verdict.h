/*
 * What a rehearsal answers: the new program's version, the file as it has read it, and all that it
 * will need. The old image gets those ready and passes the verdict on as it is.
 */
#pragma once

#include "service/service.h"

/* Its texts point into the bytes that it was read from. */
struct verdict {
    const char *version;
    const char *config;     /* in normal form */
    uint64_t config_digest; /* of its files */
    const char *access_log; /* a destination to open, or NULL */
    struct thread_counts threads;
    bool has_auto_workers;
    size_t descriptors;         /* that must be free after the exec */
    struct state_reader reader; /* also has the sockets to bind, host names and CA files */
};

/* It ends the records, so those others go first. */
void verdict_write(const struct verdict *verdict, struct state_writer *writer);
int verdict_read(struct verdict *verdict, struct state_record bytes);
