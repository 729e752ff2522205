#include "config/inputs.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <xxhash.h>

#define KIND_FILE "f"
#define KIND_PATTERN "p"

void inputs_free(struct inputs *inputs) {
    buffer_free(&inputs->entries);
    *inputs = (struct inputs){0};
}

static void add_entry(struct inputs *inputs, const char *kind, const char *path) {
    buffer_puts(&inputs->entries, kind);
    buffer_append(&inputs->entries, path, strlen(path) + 1);
}

bool inputs_next(const struct inputs *inputs, struct input_entry *input) {
    const struct buffer *entries = &inputs->entries;
    const size_t at = input->path ? (size_t)(strchr(input->path, '\0') + 1 - entries->data) : 0;
    if (entries->failed || at == entries->length)
        return false;
    *input = (struct input_entry){entries->data + at + 1, entries->data[at] == KIND_PATTERN[0]};
    return true;
}

static void hash_text(uint64_t *hash, const char *text, size_t length) {
    *hash = XXH3_64bits_withSeed(text, length, *hash);
}

uint64_t inputs_digest(const struct inputs *inputs) {
    return inputs->is_incomplete || inputs->entries.failed ? 0 : inputs->digest;
}

static bool is_shortage(int error) {
    return error == ENOMEM || error == EMFILE || error == ENFILE;
}

/* As realpath(), but the end of the path need not exist. Returns `real`. */
static const char *resolve_links(const char *path, char real[static PATH_MAX]) {
    char head[PATH_MAX + sizeof "./"], resolved[PATH_MAX] = "";
    const char *start = path[0] == '/' ? "" : "./";
    snprintf(head, sizeof head, "%s%s", start, path);
    char *slash;
    while (!realpath(head, resolved) && (slash = strrchr(head, '/')))
        *slash = '\0';
    const char *rest = path + MAX(strlen(head), strlen(start)) - strlen(start);
    if (snprintf(real, PATH_MAX, "%s%s%s", head[0] ? resolved : "",
                 rest[0] && rest[0] != '/' ? "/" : "", rest) >= PATH_MAX)
        real[0] = '\0';
    return real;
}

static bool is_replaced(const struct inputs *inputs, const char *path) {
    char own[PATH_MAX], replaced[PATH_MAX];
    return inputs->replaced &&
           strcmp(resolve_links(path, own), resolve_links(inputs->replaced, replaced)) == 0;
}

static int read_file(struct inputs *inputs, const char *path, size_t limit, struct buffer *text) {
    struct stat status;
    if (stat(path, &status) < 0)
        return -errno;
    if (!S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode)) {
        inputs->is_incomplete = true;
        if (inputs->only_regular)
            return -ESPIPE;
    }
    if ((uintmax_t)status.st_size > limit)
        return -EFBIG;
    cleanup_close int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    return fd < 0 ? -errno : buffer_read(text, fd, limit);
}

int inputs_read(struct inputs *inputs, const char *path, size_t limit, struct buffer *text) {
    add_entry(inputs, KIND_FILE, path);
    file_stamp_add(&inputs->stamp, path);
    const bool is_draft = is_replaced(inputs, path);
    const int result = read_file(inputs, is_draft ? inputs->draft : path, limit, text);
    inputs->has_read_draft |= is_draft;
    inputs->is_incomplete |= is_shortage(-result);
    inputs->digest += (uint64_t)result;
    hash_text(&inputs->digest, path, strlen(path));
    hash_text(&inputs->digest, buffer_text(text), text->length);
    return result;
}

/* A missing directory holds no files, but one that cannot be read may hide listeners. */
static int stop_unless_missing(const char *path, int error) {
    (void)path;
    errno = error;
    return error != ENOENT && error != ENOTDIR;
}

/* Braces are alternatives unless they are part of a real name. */
static int match(const char *pattern, glob_t *matches, struct file_stamp *stamp) {
    *matches = (glob_t){0};
    int result = glob(pattern, 0, stop_unless_missing, matches);
    if (result == GLOB_NOMATCH && strchr(pattern, '{')) {
        globfree(matches);
        result = glob(pattern, GLOB_BRACE, stop_unless_missing, matches);
    }
    stamp->hash += (uint64_t)result;
    for (size_t i = 0; result == 0 && i < matches->gl_pathc; i++)
        hash_text(&stamp->hash, matches->gl_pathv[i], strlen(matches->gl_pathv[i]));
    return result;
}

/* Whether glob() would list `path` if that existed. fnmatch() alone knows no braces. */
static bool would_match(const char *pattern, const char *path) {
    const char *open = NULL, *close = pattern;
    for (; *close && !(open && *close == '}'); close += close[0] == '\\' && close[1] ? 2 : 1)
        if (*close == '{')
            open = close;
    char text[PATH_MAX];
    if (!*close)
        return fnmatch(resolve_links(pattern, text), path, FNM_PATHNAME | FNM_PERIOD) == 0;
    for (const char *start = open + 1, *end; start <= close; start = end + 1) {
        end = MIN(start + strcspn(start, ","), close);
        snprintf(text, sizeof text, "%.*s%.*s%s", (int)(open - pattern), pattern,
                 (int)(end - start), start, close + 1);
        if (would_match(text, path))
            return true;
    }
    return false;
}

static int path_compare(const void *a, const void *b) {
    return strcmp(*(char *const *)a, *(char *const *)b);
}

int inputs_match(struct inputs *inputs, const char *pattern, glob_t *matches) {
    add_entry(inputs, KIND_PATTERN, pattern);
    int result = match(pattern, matches, &inputs->stamp);
    if (result == GLOB_ABORTED && errno == ENOMEM)
        result = GLOB_NOSPACE;
    if (result == GLOB_ABORTED || result == GLOB_NOSPACE) {
        inputs->is_incomplete |= result == GLOB_NOSPACE || is_shortage(errno);
        inputs->digest++;
        return result;
    }
    char path[PATH_MAX];
    if (inputs->replaced && access(inputs->replaced, F_OK) < 0 &&
        would_match(pattern, resolve_links(inputs->replaced, path)))
        result = glob(path, GLOB_NOCHECK | (result == 0 ? GLOB_APPEND : 0), NULL, matches);
    if (result == 0)
        qsort(matches->gl_pathv, matches->gl_pathc, sizeof *matches->gl_pathv, path_compare);
    return result;
}

bool inputs_may_have_changed(const struct inputs *inputs) {
    struct file_stamp stamp = {0};
    for (struct input_entry input = {0}; inputs_next(inputs, &input);) {
        cleanup(globfree) glob_t matches = {0};
        if (input.is_pattern)
            match(input.path, &matches, &stamp);
        else
            file_stamp_add(&stamp, input.path);
    }
    return inputs->stamp.is_recent || stamp.hash != inputs->stamp.hash;
}
