/* Listening sockets. */
#pragma once

#include <sys/types.h>

#include "base/address.h"

/* Like address_format(), but a dual-stack socket is "*:PORT". */
const char *listen_format(const struct listen_address *at, char text[static ADDRESS_TEXT_MAX]);

enum listen_flag {
    LISTEN_SHARE = 1 << 0,    /* it may overlap sockets that listen_share() has opened up */
    LISTEN_FREEBIND = 1 << 1, /* this host need not have the address */
};

/*
 * Returns a bound socket that does not listen yet, or -errno. A Unix socket's file is open to its
 * owner alone, and replaces only that of a dead socket: -EADDRINUSE means a live one, and -EEXIST
 * some other kind of file.
 */
int listen_bind(const struct listen_address *at, unsigned flags);

/* Returns 0 or -errno. */
int listen_start(int fd);

/* Lets an overlapping socket be bound beside this one, or stops letting it. */
void listen_share(int fd, bool share);

/* Asks the kernel where `fd` listens. Returns 0 or -errno. */
int listen_describe(int fd, struct listen_address *at);

/* Removes a Unix socket's file, unless another socket listens there by now. */
void listen_remove_file(const struct address *address);

/* strerror() for listen_bind(), with what to do about it. */
const char *listen_error_text(int error, const struct listen_address *at);
