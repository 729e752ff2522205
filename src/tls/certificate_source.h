/*
 * The certificates that one setting names, kept up with their files. Listeners and pools that name
 * the same files share one. Each configuration has a table of them, which does not change once it
 * is loaded. Any thread may use a source.
 */
#pragma once

#include <pthread.h>

#include "base/hash.h"
#include "tls/certificate_scan.h"

struct certificate_source {
    _Atomic size_t references;
    UT_hash_handle hh; /* in its table, which holds a reference */
    struct state_record files;
    enum certificate_use use;

    pthread_mutex_t lock;
    struct certificate_bundle *bundle; /* under the lock; NULL until it is loaded */
    _Atomic uint64_t stamp;            /* of the files when they were read; 0 to read them again */
    _Atomic uint64_t failure;          /* a hash of the errors that were logged last, or 0 */
    char bytes[];                      /* of `files` */
};

struct certificate_files {
    enum certificate_use use;
    const char *const *paths;
    size_t path_count;
    const char *const *keys;
    size_t key_count;
};

/* Finds or adds one, and reads nothing. Returns a new reference, or NULL when out of memory. */
struct certificate_source *certificate_sources_add(struct certificate_source **table,
                                                   const struct certificate_files *files);

/* The table's source for the same files, or NULL. */
struct certificate_source *certificate_sources_find(struct certificate_source *table,
                                                    const struct certificate_source *like);
void certificate_sources_clear(struct certificate_source **table);

/* `source` may be NULL for these three. The last returns a new reference, or NULL. */
struct certificate_source *certificate_source_get(struct certificate_source *source);
void certificate_source_put(struct certificate_source *source);
struct certificate_bundle *certificate_source_bundle(struct certificate_source *source);

/* Where a new configuration's certificates come from. */
struct certificate_loader {
    struct certificate_source *running;   /* the table in force */
    struct certificate_source *rehearsed; /* an upgrade's; what it has is not read again */
    bool is_strict; /* what would be a warning, such as an expired certificate, is an error */
};

/* Loads it unless that was tried already, with a line in `errors` for each bad file. It blocks. */
int certificate_source_load(struct certificate_source *source,
                            const struct certificate_loader *loader, struct buffer *errors);

/* Takes whatever has changed in its files, and logs it. It blocks. One thread at a time. */
void certificate_source_renew(struct certificate_source *source);

/* Leaves out the certificates if the source for the same files in `known` has the same. */
void certificate_source_save(struct certificate_source *source, struct certificate_source *known,
                             struct state_writer *writer);

/* The certificates stay in the state, which must last until they are detached. */
int certificate_sources_restore(struct certificate_source **table,
                                const struct state_reader *reader);
void certificate_sources_detach(struct certificate_source *table);
