#include "config/files.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "config/build.h"
#include "config/syntax.h"

struct files {
    struct loader *loader;
    struct buffer *documents;
    struct names seen; /* by device and inode, or by name if it is only a draft */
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

static int read_text(struct loader *loader, const char *path, struct buffer *text,
                     struct buffer *errors) {
    const int result = inputs_read(loader->inputs, path, loader->bytes_left, text);
    char reason[128];
    loader->out_of_memory |= result == -ENOMEM;
    if (result == -EFBIG)
        return invalid(errors, "too large: the limit is %zu MiB, with all included files",
                       LIMIT_FILE_BYTES / MIB);
    if (result < 0)
        return invalid(errors, "cannot read the file: %s",
                       strerror_r(-result, reason, sizeof reason));
    loader->bytes_left -= text->length;
    return 0;
}

int files_read_value(struct loader *loader, const struct source *source, const struct buffer *path,
                     struct config_bytes *text, struct buffer *errors) {
    char resolved[PATH_MAX];
    loader->out_of_memory |= path->failed;
    if (!loader->inputs || path->length == 0 || strlen(path->data) != path->length)
        return invalid(errors, "expected a file's path");
    if (path_resolve(source->directory, path->data, resolved, errors) < 0)
        return -EINVAL;
    struct config_bytes *known = names_find(&loader->value_files, resolved);
    if (!known) {
        struct stat status;
        if (stat(resolved, &status) == 0 && !S_ISREG(status.st_mode))
            return invalid(errors, "expected a regular file, since each reload reads it again");
        cleanup_buffer struct buffer read = {0};
        if (read_text(loader, resolved, &read, errors) < 0)
            return -EINVAL;
        const char *copy = arena_copy(&loader->scratch, buffer_text(&read), read.length);
        if (!copy || !(known = arena_new(&loader->scratch, 1, sizeof *known)))
            return buffer_fail(errors, -ENOMEM, "out of memory");
        *known = (struct config_bytes){copy, read.length};
        names_set(&loader->value_files, resolved, known);
    }
    *text = *known;
    return 0;
}

bool files_exist(const char *pattern) {
    cleanup(globfree) glob_t matches = {0};
    return access(pattern, F_OK) == 0 || errno == EACCES ||
           glob(pattern, 0, NULL, &matches) != GLOB_NOMATCH;
}

static bool was_read(struct files *files, const char *path) {
    struct stat status;
    char identity[48];
    if (stat(path, &status) == 0) {
        snprintf(identity, sizeof identity, "%jx:%jx", (uintmax_t)status.st_dev,
                 (uintmax_t)status.st_ino);
        path = identity;
    }
    return names_add(&files->seen, path, files);
}

/* Returns the file's root, if it is new and could be parsed. */
static const struct node *add_file(struct files *files, const char *path) {
    struct loader *loader = files->loader;
    if (was_read(files, path))
        return NULL;
    cleanup_buffer struct buffer text = {0};
    const char *file = arena_copy(loader->store, path, strlen(path));
    const struct node *root = NULL;
    struct source *source;
    char reason[REASON_MAX];
    if (read_text(loader, path, &text, &BUFFER_OVER(reason)) < 0) {
        loader_error(loader, &(struct origin){.file = file}, "%s", reason);
    } else if (file && (source = arena_new(&loader->scratch, 1, sizeof *source))) {
        *source = (struct source){
            .file = file, .directory = directory_of(loader, file), .is_user_file = true};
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
    if (syntax_check_ends(node_as_written(node), errors) < 0)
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

/* Reads every file that one item of `include` matches. */
static int add_include(struct files *files, const struct node *node, struct buffer *errors) {
    char pattern[PATH_MAX];
    if (pattern_resolve(node, pattern, errors) < 0)
        return -EINVAL;
    cleanup(globfree) glob_t matches = {0};
    const int result = inputs_match(files->loader->inputs, pattern, &matches);
    for (size_t i = 0; result == 0 && i < matches.gl_pathc; i++)
        add_file(files, matches.gl_pathv[i]);
    files->loader->out_of_memory |= result == GLOB_NOSPACE;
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
                         node->kind == NODE_SCALAR ? node_as_written(node)->text : "", reason);
    }
    names_free(&files.seen);
    return files.failed ? -EINVAL : 0;
}
