#include "support/scratch.h"

#include <criterion/criterion.h>
#include <errno.h>
#include <ftw.h>
#include <stdio.h>

/* Not under $TMPDIR: the path of a Unix socket must stay short. */
static char folder[] = "/tmp/culvert-test-XXXXXX";
static bool folder_made;

char *format_list(const char *pattern, va_list values) {
    char *text;
    if (vasprintf(&text, pattern, values) < 0)
        abort();
    return text;
}

char *format(const char *pattern, ...) {
    return format_arguments(pattern);
}

void *allocate(size_t size) {
    void *memory = calloc(1, size);
    if (!memory)
        abort();
    return memory;
}

size_t count_occurrences(const char *text, const char *part) {
    size_t count = 0;
    for (const char *at = text; (at = strstr(at, part)); at += strlen(part))
        count++;
    return count;
}

const char *scratch_folder(void) {
    if (!folder_made)
        cr_assert(mkdtemp(folder), "mkdtemp: %s", strerror(errno));
    folder_made = true;
    return folder;
}

char *scratch_path(const char *name) {
    return format("%s/%s", scratch_folder(), name);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk) {
    (void)status, (void)type, (void)walk;
    remove(path);
    return 0;
}

void scratch_remove(void) {
    if (folder_made)
        nftw(folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

const char *file_write(const char *path, const char *pattern, ...) {
    cleanup_free char *text = format_arguments(pattern);
    cleanup_free char *draft = format("%s.draft", path);
    FILE *file = fopen(draft, "we");
    cr_assert(file && fputs(text, file) >= 0 && fclose(file) == 0 && rename(draft, path) == 0,
              "cannot write %s: %s", path, strerror(errno));
    return path;
}

char *file_read(const char *path) {
    FILE *file = fopen(path, "re");
    if (!file)
        return allocate(1);
    char *text = NULL;
    size_t capacity = 0;
    const ssize_t length = getdelim(&text, &capacity, '\0', file);
    fclose(file);
    if (length >= 0)
        return text;
    free(text);
    return allocate(1);
}
