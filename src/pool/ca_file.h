/*
 * The TLS client settings for health checks that name one CA file, or none. Pools share them, so a
 * file is read and parsed once. An upgrade carries the file's bytes, and they are parsed again off
 * the loops when a check first needs them. One thread at a time may use one.
 */
#pragma once

#include <openssl/types.h>

#include "base/hash.h"
#include "base/state.h"
#include "loop/blocking.h"

struct ca_file {
    size_t references;
    struct buffer pem;
    SSL_CTX *context; /* NULL until it is parsed */
    enum {
        CA_IDLE,
        CA_LOADING,
        CA_FAILED
    } loading;
    UT_hash_handle hh; /* in a table by path, which holds a reference */
    char path[];       /* empty for checks that verify nothing */
};

/* Finds or adds one, without reading it. `path` may be NULL. Returns NULL when out of memory. */
struct ca_file *ca_files_add(struct ca_file **table, const char *path);
void ca_files_clear(struct ca_file **table);

/* Reads and parses it, as far as that is not done. It blocks, so no running loop may call it. */
int ca_file_load(struct ca_file *file, struct buffer *errors);

/* The same on a blocking thread. Returns whether that is still under way. */
bool ca_file_is_loading(struct ca_file *file, struct blocking *threads, struct loop *loop);

/* `file` may be NULL for both. */
struct ca_file *ca_file_get(struct ca_file *file);
void ca_file_put(struct ca_file *file);

void ca_file_save(const struct ca_file *file, struct state_writer *writer);
int ca_files_restore(struct ca_file **table, const struct state_reader *reader);

/* The reason for this thread's first OpenSSL error. */
const char *tls_error_text(void);
