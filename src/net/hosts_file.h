/* /etc/hosts as a hash table. c-ares 1.18 and the C library read the whole file for each name. */
#pragma once

#include "net/cached_file.h"
#include "wire/dns_reply.h"

/* Starts out zeroed. */
struct hosts_file {
    struct cached_file file;
    unsigned parsed_version;
    struct hosts_entry *by_name;
};

/*
 * Appends the addresses of a name in lower case to `records`, from the file as it is now.
 * `localhost` is loopback unless the file says otherwise. Returns 0, -ENOENT, or another -errno if
 * the file cannot be read.
 */
int hosts_file_find(struct hosts_file *hosts, const char *name, struct buffer *records);
