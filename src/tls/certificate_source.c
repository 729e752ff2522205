#include "tls/certificate_source.h"

#include <string.h>
#include <xxhash.h>

#include "base/log.h"

enum {
    TAG_FILES = 1,
    TAG_STAMP = 2,
    TAG_BUNDLE = 3,
};

static struct certificate_source *find(struct certificate_source *table,
                                       struct state_record files) {
    struct certificate_source *source;
    HASH_FIND(hh, table, files.data, files.length, source);
    return source;
}

static struct certificate_source *find_or_add(struct certificate_source **table,
                                              struct state_record files) {
    struct certificate_source *source = find(*table, files);
    if (source || !(source = malloc(sizeof *source + files.length)))
        return source;
    *source = (struct certificate_source){.references = 1,
                                          .files = {source->bytes, files.length},
                                          .use = certificate_files_use(files),
                                          .lock = PTHREAD_MUTEX_INITIALIZER};
    memcpy(source->bytes, files.data, files.length);
    HASH_ADD_KEYPTR(hh, *table, source->bytes, files.length, source);
    if (!hash_added(source))
        free(take_pointer(source));
    return source;
}

struct certificate_source *certificate_sources_add(struct certificate_source **table,
                                                   const struct certificate_files *files) {
    cleanup(state_writer_free) struct state_writer writer = {.fd = -1};
    state_put_number(&writer, FILES_USE, files->use);
    for (size_t i = 0; i < files->path_count; i++)
        state_put_text(&writer, FILES_PATH, files->paths[i]);
    for (size_t i = 0; i < files->key_count; i++)
        state_put_text(&writer, FILES_KEY, files->keys[i]);
    if (writer.out.failed)
        return NULL;
    return certificate_source_get(
        find_or_add(table, (struct state_record){writer.out.data, writer.out.length}));
}

struct certificate_source *certificate_sources_find(struct certificate_source *table,
                                                    const struct certificate_source *like) {
    return find(table, like->files);
}

void certificate_sources_clear(struct certificate_source **table) {
    struct certificate_source *source = *table;
    HASH_CLEAR(hh, *table);
    for (struct certificate_source *next; source; source = next) {
        next = source->hh.next;
        certificate_source_put(source);
    }
}

struct certificate_source *certificate_source_get(struct certificate_source *source) {
    if (source)
        source->references++;
    return source;
}

void certificate_source_put(struct certificate_source *source) {
    if (!source || --source->references > 0)
        return;
    certificate_bundle_put(&source->bundle);
    free(source);
}

struct certificate_bundle *certificate_source_bundle(struct certificate_source *source) {
    if (!source)
        return NULL;
    pthread_mutex_lock(&source->lock);
    struct certificate_bundle *bundle = certificate_bundle_get(source->bundle);
    pthread_mutex_unlock(&source->lock);
    return bundle;
}

static void set_bundle(struct certificate_source *source, struct certificate_bundle *bundle) {
    pthread_mutex_lock(&source->lock);
    struct certificate_bundle *old = source->bundle;
    source->bundle = certificate_bundle_get(bundle);
    pthread_mutex_unlock(&source->lock);
    certificate_bundle_put(&old);
}

int certificate_source_load(struct certificate_source *source,
                            const struct certificate_loader *loader, struct buffer *errors) {
    if (source->stamp != 0)
        return 0;
    cleanup_bundle struct certificate_bundle *previous =
        certificate_source_bundle(find(loader->running, source->files));
    const struct certificate_source *rehearsed = find(loader->rehearsed, source->files);
    if (rehearsed && certificate_bundle_all(rehearsed->bundle ?: previous).data) {
        source->stamp = rehearsed->stamp;
        set_bundle(source, rehearsed->bundle ?: previous);
        return 0;
    }
    source->stamp = certificate_files_stamp(source->files);
    cleanup(certificate_scan_free) struct certificate_scan scan = {.files = source->files,
                                                                   .previous = previous};
    const int result = certificate_scan_run(&scan);
    buffer_puts(errors, buffer_text(&scan.errors));
    if (loader->is_strict && scan.warnings.length > 0)
        return invalid(errors, "%s", scan.warnings.data);
    if (result < 0)
        return result;
    log_lines(LEVEL_WARNING, "", buffer_text(&scan.warnings));
    set_bundle(source, scan.bundle);
    return 0;
}

void certificate_source_renew(struct certificate_source *source) {
    const uint64_t stamp = certificate_files_stamp(source->files);
    if (stamp == source->stamp)
        return;
    cleanup_bundle struct certificate_bundle *previous = certificate_source_bundle(source);
    cleanup(certificate_scan_free) struct certificate_scan scan = {
        .files = source->files, .previous = previous, .is_renewal = true};
    const int result = certificate_scan_run(&scan);
    if (scan.bundle && scan.bundle != previous) {
        set_bundle(source, scan.bundle);
        log_lines(LEVEL_INFO, "certificate renewed from ", buffer_text(&scan.loaded));
        log_lines(LEVEL_WARNING, "", buffer_text(&scan.warnings));
    }
    const uint64_t failure = result < 0 ? XXH3_64bits(scan.errors.data, scan.errors.length) : 0;
    if (failure != source->failure)
        log_lines(LEVEL_WARNING, "certificate not renewed, and any old one stays in use: ",
                  buffer_text(&scan.errors));
    source->failure = failure;
    source->stamp = scan.may_pass ? 0 : stamp;
}

void certificate_source_save(struct certificate_source *source, struct certificate_source *known,
                             struct state_writer *writer) {
    /* A renewal sets the stamp last, so it is never newer than the bundle that is saved with it. */
    const uint64_t stamp = source->failure ? 0 : source->stamp;
    cleanup_bundle struct certificate_bundle *bundle = certificate_source_bundle(source);
    cleanup_bundle struct certificate_bundle *known_bundle =
        certificate_source_bundle(find(known, source->files));
    const struct state_record bytes = certificate_bundle_detach(bundle);
    const size_t record = state_begin(writer, STATE_CERTIFICATES);
    state_put_bytes(writer, TAG_FILES, source->files.data, source->files.length);
    state_put_number(writer, TAG_STAMP, stamp);
    if (bundle != known_bundle && bytes.data)
        state_put_bytes(writer, TAG_BUNDLE, bytes.data, bytes.length);
    state_end(writer, record);
}

int certificate_sources_restore(struct certificate_source **table,
                                const struct state_reader *reader) {
    state_for_each_record (record, reader, STATE_CERTIFICATES) {
        const struct state_record files = state_find(record, TAG_FILES);
        const struct state_record bytes = state_find(record, TAG_BUNDLE);
        if (!files.data)
            return -EBADMSG;
        struct certificate_source *source = find_or_add(table, files);
        if (!source)
            return -ENOMEM;
        if (source->bundle)
            continue;
        source->stamp = state_number(state_find(record, TAG_STAMP));
        if (bytes.data && !(source->bundle = certificate_bundle_borrow(bytes)))
            return -ENOMEM;
    }
    return 0;
}

void certificate_sources_detach(struct certificate_source *table) {
    hash_for_each (source, table) {
        cleanup_bundle struct certificate_bundle *bundle = certificate_source_bundle(source);
        if (!certificate_bundle_detach(bundle).data)
            source->stamp = 0;
    }
}
