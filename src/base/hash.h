/*
 * uthash, set up so that running out of memory is an error and not an exit, and so that clients
 * cannot choose keys that collide.
 */
#pragma once

#include <stddef.h>

/* Keyed with a secret drawn when the process starts. */
unsigned hash_keyed(const void *key, size_t length);

#define HASH_NONFATAL_OOM 1
#define HASH_FUNCTION(key, length, result) ((result) = hash_keyed(key, length))
#include <uthash.h>

/* Whether the HASH_ADD of `item` worked. */
#define hash_added(item) ((item)->hh.tbl != NULL)

#define hash_for_each(item, table)                                                                 \
    for (__typeof__(*(table)) *(item) = (table); (item); (item) = (item)->hh.next)
