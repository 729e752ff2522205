#include "tls/certificate_scan.h"

#include <dirent.h>
#include <fnmatch.h>
#include <glob.h>
#include <limits.h>
#include <openssl/err.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "base/file_stamp.h"

/* One certificate file, or a pattern that gave none. */
struct found_file {
    const char *path;
    const char *key_path; /* NULL if the setting names none */
    bool is_match;        /* of a pattern */
    int error;            /* of the pattern in `path` */
};

typedef void file_visitor(const struct found_file *found, void *argument);

enum certificate_use certificate_files_use(struct state_record files) {
    return (enum certificate_use)MIN(state_number(state_find(files, FILES_USE)), USE_AUTHORITY);
}

static const char *system_authorities(void) {
    const char *own = X509_get_default_cert_file();
    return getenv(X509_get_default_cert_file_env())
               ?: access(own, F_OK) == 0 ? own
                                         : "/etc/ssl/certs/ca-certificates.crt";
}

/* A folder that cannot be listed must not look like one whose certificates were removed. */
static int on_glob_error(const char *folder, int error) {
    (void)folder;
    errno = error;
    return error != ENOENT && error != ENOTDIR;
}

/* Nor must a file in a folder that cannot be entered, which glob() passes over without a word. */
static int lstat_or_forbidden(const char *path, struct stat *status) {
    *status = (struct stat){0};
    return lstat(path, status) == 0 || errno == EACCES ? 0 : -1;
}

static void *open_folder(const char *path) {
    return opendir(path);
}

static struct dirent *read_folder(void *folder) {
    return readdir(folder);
}

static void close_folder(void *folder) {
    closedir(folder);
}

static void visit_matches(struct found_file pattern, file_visitor *visit, void *argument) {
    cleanup(globfree) glob_t matches = {.gl_opendir = open_folder,
                                        .gl_readdir = read_folder,
                                        .gl_closedir = close_folder,
                                        .gl_stat = stat,
                                        .gl_lstat = lstat_or_forbidden};
    const int result = glob(pattern.path, GLOB_MARK | GLOB_ALTDIRFUNC, on_glob_error, &matches);
    pattern.error = result == GLOB_ABORTED ? -errno : result == GLOB_NOSPACE ? -ENOMEM : -ENOENT;
    bool has_any = false;
    for (size_t i = 0; result == 0 && i < matches.gl_pathc; i++) {
        const char *path = matches.gl_pathv[i];
        if (path[strlen(path) - 1] == '/')
            continue;
        visit(&(struct found_file){path, pattern.key_path, .is_match = true}, argument);
        has_any = true;
    }
    if (!has_any)
        visit(&pattern, argument);
}

static void visit_files(struct state_record files, file_visitor *visit, void *argument) {
    struct state_record keys = files;
    struct found_file found = {0};
    state_for_each (path, files, FILES_PATH) {
        found.path = state_text(path) ?: "";
        found.key_path = state_text(state_next(&keys, FILES_KEY)) ?: found.key_path;
        if (certificate_files_use(files) == USE_SERVER && glob_pattern_p(found.path, true) &&
            access(found.path, F_OK) < 0)
            visit_matches(found, visit, argument);
        else
            visit(&found, argument);
    }
    if (!found.path)
        visit(&(struct found_file){.path = system_authorities()}, argument);
}

/* a.key or a.pem.key for a.pem, and certbot's privkey.pem for fullchain.pem. NULL if none is there.
 */
static const char *find_key_beside(const char *path, char key_path[static PATH_MAX]) {
    const char *name = basename(path);
    const struct {
        const char *stem_end, *suffix;
    } places[] = {{strrchr(name, '.'), ".key"},
                  {name + strlen(name), ".key"},
                  {strcmp(name, "fullchain.pem") == 0 ? name : NULL, "privkey.pem"}};
    for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
        if (!places[i].stem_end)
            continue;
        snprintf(key_path, PATH_MAX, "%.*s%s", (int)(places[i].stem_end - path), path,
                 places[i].suffix);
        if (strcmp(key_path, path) != 0 && (access(key_path, F_OK) == 0 || errno == EACCES))
            return key_path;
    }
    return NULL;
}

struct stamp {
    struct file_stamp files;
    bool has_keys;
};

static void stamp_file(const struct found_file *found, void *argument) {
    struct stamp *stamp = argument;
    char beside[PATH_MAX];
    const char *key_path =
        stamp->has_keys ? found->key_path ?: find_key_beside(found->path, beside) : NULL;
    file_stamp_add(&stamp->files, found->path);
    if (key_path)
        file_stamp_add(&stamp->files, key_path);
}

uint64_t certificate_files_stamp(struct state_record files) {
    struct stamp stamp = {.has_keys = certificate_files_use(files) != USE_AUTHORITY};
    visit_files(files, stamp_file, &stamp);
    /* Whatever is written after this wait changes the stamp, and the caller reads all before it. */
    const struct timespec tick = clock_timespec(FILE_TIME_RESOLUTION);
    if (stamp.files.is_recent)
        nanosleep(&tick, NULL);
    return stamp.files.hash ?: 1;
}

struct progress {
    struct certificate_scan *scan;
    enum certificate_use use;
    struct bundle_builder builder;
    struct key_decoder decoder;
    struct state_writer record; /* of the certificate at hand */
    int result;
};

static void progress_free(struct progress *progress) {
    bundle_builder_free(&progress->builder);
    key_decoder_free(&progress->decoder);
    secret_buffer_free(&progress->record.out);
}

/* Ends the line that says why. */
static void note_error(struct progress *progress, int error) {
    struct certificate_scan *scan = progress->scan;
    buffer_puts(&scan->errors, error == -ENOMEM ? " (out of memory)\n" : "\n");
    scan->may_pass |= error != -EINVAL && error != -ENOENT && error != -EACCES && error != -EFBIG;
    progress->result = error;
}

/* Gives `before` again if the files are the same, and nothing for a key that a pattern matched. */
static int load_certificate(struct progress *progress, const struct found_file *found,
                            struct state_record before, struct state_record *loaded) {
    struct buffer *errors = &progress->scan->errors;
    cleanup_certificate_file struct certificate_file file = {0}, key_file = {0};
    char beside[PATH_MAX];
    struct certificate_pair pair = {found->path, found->path, &file, &file};
    int result = certificate_file_read(&file, found->path, errors);
    if (result < 0)
        return result;
    const bool has_own_key =
        memmem(buffer_text(&file.text), file.text.length, "PRIVATE KEY", strlen("PRIVATE KEY"));
    const char *key_path = found->key_path
                               ?: has_own_key ? NULL
                                              : find_key_beside(found->path, beside);
    if (key_path && (result = certificate_file_read(&key_file, key_path, errors)) < 0)
        return result;

    const XXH128_hash_t digest = XXH3_128bits_withSeed(
        file.text.data, file.text.length, XXH3_64bits(key_file.text.data, key_file.text.length));
    const struct state_record known = state_find(before, CERTIFICATE_DIGEST);
    if (known.length == sizeof digest && memcmp(known.data, &digest, sizeof digest) == 0) {
        *loaded = before;
        return 0;
    }
    result = certificate_file_parse(&file, found->path, errors);
    if (result == 0 && key_path) {
        pair = (struct certificate_pair){found->path, key_path, &file, &key_file};
        result = certificate_file_parse(&key_file, key_path, errors);
    }
    if (result < 0 || (found->is_match && !before.data && file.key.length > 0 &&
                       sk_X509_num(file.certificates) == 0))
        return result;
    struct state_writer *record = &progress->record;
    buffer_clear(&record->out);
    state_put_bytes(record, CERTIFICATE_DIGEST, &digest, sizeof digest);
    result = certificate_write(&pair, &progress->decoder, record, errors);
    *loaded = (struct state_record){record->out.data, record->out.length};
    return record->out.failed ? -ENOMEM : result;
}

static void keep_matches(struct progress *progress, const char *pattern) {
    for_each_certificate (certificate, progress->scan->previous)
        if (fnmatch(pattern, certificate_path(certificate), FNM_PATHNAME) == 0)
            bundle_builder_add(&progress->builder, certificate);
}

static void add_certificate(const struct found_file *found, void *argument) {
    struct progress *progress = argument;
    struct certificate_scan *scan = progress->scan;
    if (found->error < 0) {
        buffer_printf(&scan->errors, "cannot load %s: %s", found->path,
                      found->error == -ENOENT ? "no file that can be read matches it"
                                              : strerror(-found->error));
        note_error(progress, found->error);
        keep_matches(progress, found->path);
        return;
    }
    const struct state_record before = certificate_bundle_find(scan->previous, found->path);
    struct state_record loaded = {0};
    int result = load_certificate(progress, found, before, &loaded);
    if (result == 0 && !loaded.data)
        return;
    if (result == 0 && scan->is_renewal && before.data &&
        certificate_judge(before, progress->use, NULL) == 0)
        result = certificate_judge(loaded, progress->use, &scan->errors);
    if (result < 0) {
        note_error(progress, result);
        if (before.data)
            bundle_builder_add(&progress->builder, before);
        return;
    }
    if (loaded.data != before.data)
        buffer_printf(&scan->loaded, "%s\n", found->path);
    if (certificate_judge(loaded, progress->use, &scan->warnings) < 0)
        buffer_puts(&scan->warnings, "\n");
    bundle_builder_add(&progress->builder, loaded);
}

static void add_authorities(const struct found_file *found, void *argument) {
    struct progress *progress = argument;
    struct certificate_scan *scan = progress->scan;
    cleanup_certificate_file struct certificate_file file = {0};
    int result = certificate_file_read(&file, found->path, &scan->errors)
                     ?: certificate_file_parse(&file, found->path, &scan->errors);
    if (result == 0 && sk_X509_num(file.certificates) == 0)
        result =
            invalid(&scan->errors, "cannot load %s: no certificate was found in it", found->path);
    if (result < 0) {
        note_error(progress, result);
        return;
    }
    bool has_current = false;
    for (int i = 0; i < sk_X509_num(file.certificates); i++) {
        X509 *authority = sk_X509_value(file.certificates, i);
        bundle_builder_add_authority(&progress->builder, authority);
        has_current |= X509_cmp_current_time(X509_get0_notAfter(authority)) > 0;
    }
    buffer_printf(&scan->loaded, "%s\n", found->path);
    if (!has_current)
        buffer_printf(&scan->warnings, "every certificate in %s has expired\n", found->path);
}

int certificate_scan_run(struct certificate_scan *scan) {
    cleanup(progress_free) struct progress progress = {.scan = scan,
                                                       .use = certificate_files_use(scan->files),
                                                       .builder = BUNDLE_BUILDER_EMPTY,
                                                       .record.fd = -1};
    visit_files(scan->files, progress.use == USE_AUTHORITY ? add_authorities : add_certificate,
                &progress);
    if (progress.builder.count > 0) {
        scan->bundle = bundle_builder_finish(&progress.builder, scan->previous);
        if (!scan->bundle)
            note_error(&progress,
                       buffer_fail(&scan->errors, -ENOMEM, "cannot keep the certificates"));
    } else if (progress.result == 0) {
        note_error(&progress, invalid(&scan->errors, "only keys match %s",
                                      state_text(state_find(scan->files, FILES_PATH))));
    }
    ERR_clear_error();
    return progress.result;
}

void certificate_scan_free(struct certificate_scan *scan) {
    certificate_bundle_put(&scan->bundle);
    buffer_free(&scan->errors);
    buffer_free(&scan->warnings);
    buffer_free(&scan->loaded);
}
