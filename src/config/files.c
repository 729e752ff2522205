#include "config/files.h"

#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "config/build.h"
#include "config/syntax.h"

struct files {
    struct loader *loader;
    struct buffer *documents;
    struct names seen; /* by device and inode */
    bool failed;
};

int path_resolve(const char *directory, const char *text, char path[static PATH_MAX],
                 struct buffer *errors) {
    if (text[0] == '~')
        return invalid(errors, "~ is not expanded; write the whole path");
    if (text[0] == '/')
        directory = "";
    else if (!directory)
        return invalid(
            errors,
            "expected an absolute path, as there is no directory for this one to start from");
    while (strncmp(text, "./", 2) == 0)
        text += 2;
    const char *slash = text[0] == '/' || strcmp(directory, "/") == 0 ? "" : "/";
    if (snprintf(path, PATH_MAX, "%s%s%s", directory, slash, text) >= PATH_MAX)
        return invalid(errors, "the path is too long");
    return 0;
}

const char *files_working_directory(struct loader *loader) {
    char path[PATH_MAX];
    return getcwd(path, sizeof path) ? arena_copy(&loader->scratch, path, strlen(path)) : NULL;
}

/* Links are not followed: a file that is swapped by changing one keeps the same neighbours. */
static const char *directory_of(struct loader *loader, const char *file) {
    const char *working = files_working_directory(loader);
    char path[PATH_MAX];
    const bool is_descriptor = strcmp(file, "/dev/stdin") == 0 ||
                               strncmp(file, "/dev/fd/", strlen("/dev/fd/")) == 0 ||
                               strncmp(file, "/proc/self/fd/", strlen("/proc/self/fd/")) == 0;
    if (is_descriptor || path_resolve(working, file, path, NULL) < 0)
        return working;
    return arena_copy(&loader->scratch, path, (size_t)MAX(strrchr(path, '/') - path, 1));
}

/* Returns 0, -EALREADY for a file that was read before, -EFBIG past the limit, or -errno. */
static int read_text(struct files *files, const char *path, struct buffer *text) {
    cleanup_close int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return -errno;
    char identity[48];
    snprintf(identity, sizeof identity, "%jx:%jx", (uintmax_t)status.st_dev,
             (uintmax_t)status.st_ino);
    if (names_add(&files->seen, identity, files))
        return -EALREADY;
    if ((uintmax_t)status.st_size > files->loader->bytes_left)
        return -EFBIG;
    return buffer_read(text, fd, files->loader->bytes_left);
}

/* Returns the file's root, if it is new and could be parsed. */
static const struct node *add_file(struct files *files, const char *path) {
    struct loader *loader = files->loader;
    cleanup_buffer struct buffer text = {0};
    const char *file = arena_copy(loader->store, path, strlen(path));
    const int error = file ? read_text(files, path, &text) : -ENOMEM;
    if (error == -EALREADY)
        return NULL;
    loader->out_of_memory |= error == -ENOMEM;

    const struct origin origin = {.file = file};
    const struct node *root = NULL;
    struct source *source;
    char reason[128];
    if (error == -EFBIG) {
        loader_error(loader, &origin, "too large: the limit is %zu MiB, with all included files",
                     LIMIT_FILE_BYTES / MIB);
    } else if (error < 0) {
        loader_error(loader, &origin, "cannot read the file: %s",
                     strerror_r(-error, reason, sizeof reason));
    } else if ((source = arena_new(&loader->scratch, 1, sizeof *source))) {
        *source = (struct source){
            .file = file, .directory = directory_of(loader, file), .is_user_file = true};
        loader->bytes_left -= text.length;
        root = document_parse(loader, source, buffer_text(&text), text.length);
    }
    if (root)
        children_add_item(files->documents, root);
    files->failed |= !root;
    return root;
}

/* The directory's own name is not a pattern, whatever characters it has. */
static int pattern_resolve(const struct node *node, char pattern[static PATH_MAX],
                           struct buffer *errors) {
    if (node->kind != NODE_SCALAR || node->length == 0 || strlen(node->text) != node->length)
        return invalid(errors,
                       "expected a path or a pattern such as conf.d/*.yaml, or a list of them");
    if (strstr(node->text, "**/"))
        return invalid(
            errors,
            "** does not search subdirectories; list each level, as in [d/*.yaml, d/*/*.yaml]");
    if (syntax_check_ends(node, errors) < 0)
        return -EINVAL;
    char directory[2 * PATH_MAX];
    char *end = directory;
    for (const char *at = node->source->directory; at && *at; at++) {
        if (strchr("*?[{},\\", *at))
            *end++ = '\\';
        *end++ = *at;
    }
    *end = '\0';
    return path_resolve(end > directory ? directory : NULL, node->text, pattern, errors);
}

/* A missing directory holds no files, but one that cannot be read may hide listeners. */
static int stop_unless_missing(const char *path, int error) {
    (void)path;
    return error != ENOENT && error != ENOTDIR;
}

/* A wildcard may match nothing, but not because it is in a notation that glob() does not know. */
static int check_unmatched(const char *text, struct buffer *errors) {
    const char *wildcard = strpbrk(text, "*?[");
    if (syntax_check_template(text, errors) < 0)
        return -EINVAL;
    if (!wildcard)
        return buffer_fail(errors, -ENOENT, "no such file");
    if (strchr(wildcard, '|'))
        return invalid(errors, "write alternatives in braces, as in *.{yaml,yml}");
    if (strpbrk(wildcard, strchr(text, '{') ? " ;" : " ;,"))
        return invalid(errors,
                       "expected one pattern, with no spaces; write several as a list in brackets");
    return 0;
}

static int path_compare(const void *a, const void *b) {
    return strcmp(*(char *const *)a, *(char *const *)b);
}

/* Reads every file that one item of `include` matches. */
static int add_include(struct files *files, const struct node *node, struct buffer *errors) {
    char pattern[PATH_MAX];
    if (pattern_resolve(node, pattern, errors) < 0)
        return -EINVAL;
    glob_t matches = {0};
    int result = glob(pattern, 0, stop_unless_missing, &matches);

    /* Braces are alternatives unless they are part of a real name. glob() sorts each one apart. */
    if (result == GLOB_NOMATCH && strchr(node->text, '{')) {
        globfree(&matches);
        result = glob(pattern, GLOB_BRACE, stop_unless_missing, &matches);
        if (result == 0)
            qsort(matches.gl_pathv, matches.gl_pathc, sizeof *matches.gl_pathv, path_compare);
    }
    for (size_t i = 0; result == 0 && i < matches.gl_pathc; i++)
        add_file(files, matches.gl_pathv[i]);
    globfree(&matches);
    files->loader->out_of_memory |=
        result == GLOB_NOSPACE || (result == GLOB_ABORTED && errno == ENOMEM);
    if (result == GLOB_NOMATCH)
        return check_unmatched(node->text, errors);
    return result == 0 ? 0 : buffer_fail(errors, -EIO, "a directory on that path cannot be read");
}

int files_read(struct loader *loader, const char *path, struct buffer *documents) {
    struct files files = {loader, documents, .seen.failed = &loader->out_of_memory};
    const struct node *includes = node_get(add_file(&files, path), "include");
    for (size_t i = 0; i < node_item_count(includes); i++) {
        const struct node *node = node_item(includes, i);
        char reason[REASON_MAX];
        if (add_include(&files, node, &BUFFER_OVER(reason)) < 0)
            loader_error(loader, &node->origin, "include \"%.200s\": %s",
                         node->kind == NODE_SCALAR ? node->text : "", reason);
    }
    names_free(&files.seen);
    return files.failed ? -EINVAL : 0;
}
