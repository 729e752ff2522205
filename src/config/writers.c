#include "config/writers.h"

#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/stat.h>

#define BEGINS (IN_CREATE | IN_MODIFY)
#define ENDS (IN_CLOSE_WRITE | IN_DELETE | IN_MOVE)

struct known_watch {
    int number;
    bool is_needed; /* by the inputs that were last followed */
};

/* A name in a watched directory or, with an empty name, a watched file. */
struct written_file {
    int watch;
    bool is_modified; /* if not, it was only created, perhaps by link(), which no close follows */
    char name[NAME_MAX + 1];
};

struct watches {
    int file;
    int directory;
    char name[NAME_MAX + 1];
};

static int compare_numbers(const void *a, const void *b) {
    return ((const struct known_watch *)a)->number - ((const struct known_watch *)b)->number;
}

/* Watching a path again just returns its number. A new watch has the highest so far. */
static int add_watch(struct writers *writers, const char *path) {
    const int number = inotify_add_watch(writers->fd, path, BEGINS | ENDS | IN_EXCL_UNLINK);
    const struct known_watch added = {number, true};
    struct known_watch *known =
        bsearch(&added, buffer_text(&writers->watches), writers->watches.length / sizeof added,
                sizeof added, compare_numbers);
    if (known)
        *known = added;
    else if (number >= 0)
        buffer_append(&writers->watches, &added, sizeof added);
    return number;
}

/*
 * Only the directory tells of a file that is made anew, and only the file itself of writes through
 * a bind mount.
 */
static struct watches watch(struct writers *writers, const char *path) {
    char real[PATH_MAX];
    if (!realpath(path, real))
        snprintf(real, sizeof real, "%s", path);
    struct watches watches = {.file = add_watch(writers, real)};
    snprintf(watches.name, sizeof watches.name, "%.*s", NAME_MAX, basename(real));
    watches.directory = add_watch(writers, dirname(real));
    return watches;
}

/* These may come into being long before a file in them matches. */
static void watch_pattern_directories(struct writers *writers, const struct inputs *inputs) {
    for (struct input_entry input = {0}; inputs_next(inputs, &input);) {
        if (!input.is_pattern)
            continue;
        char pattern[PATH_MAX];
        snprintf(pattern, sizeof pattern, "%s", input.path);
        cleanup(globfree) glob_t matches = {0};
        if (glob(dirname(pattern), GLOB_BRACE | GLOB_ONLYDIR, NULL, &matches) == 0)
            for (size_t i = 0; i < matches.gl_pathc; i++)
                add_watch(writers, matches.gl_pathv[i]);
    }
}

int writers_follow(struct writers *writers, const struct inputs *inputs) {
    if (writers->fd < 0 && (writers->fd = inotify_init1(IN_CLOEXEC | IN_NONBLOCK)) < 0)
        return -errno;
    struct known_watch *known = (void *)writers->watches.data;
    for (size_t i = 0; i < writers->watches.length / sizeof *known; i++)
        known[i].is_needed = false;
    watch_pattern_directories(writers, inputs);
    for (struct input_entry input = {0}; inputs_next(inputs, &input);)
        if (watch(writers, input.path).directory < 0 && errno == ENOSPC)
            return -ENOSPC;
    return 0;
}

static struct written_file *find(const struct writers *writers, int watch, const char *name) {
    struct written_file *files = (void *)writers->open.data;
    for (size_t i = 0; i < writers->open.length / sizeof *files; i++)
        if (files[i].watch == watch && strcmp(files[i].name, name) == 0)
            return &files[i];
    return NULL;
}

static void forget(struct writers *writers, int watch, const char *name) {
    struct written_file *file = find(writers, watch, name);
    if (file) {
        writers->open.length -= sizeof *file;
        memmove(file, writers->open.data + writers->open.length, sizeof *file);
    }
}

static void note_event(struct writers *writers, const struct inotify_event *event) {
    struct buffer *open = &writers->open;
    struct written_file noted = {event->wd, event->mask & IN_MODIFY, ""};
    snprintf(noted.name, sizeof noted.name, "%s", event->len > 0 ? event->name : "");
    forget(writers, noted.watch, noted.name);
    writers->has_file_events |= event->len == 0;
    if (event->mask & BEGINS)
        buffer_append(open, &noted, sizeof noted);
    /* A close that was missed would hold reloads back for ever. */
    if (event->mask & IN_Q_OVERFLOW || open->failed)
        buffer_clear(open);
}

void writers_update(struct writers *writers, const struct inputs *inputs) {
    if (writers->fd < 0)
        return;
    watch_pattern_directories(writers, inputs);
    _Alignas(struct inotify_event) char events[4 * KIB];
    for (ssize_t length; (length = read(writers->fd, events, sizeof events)) > 0;)
        for (const char *at = events; at < events + length;) {
            const struct inotify_event *event = (const void *)at;
            note_event(writers, event);
            at += sizeof *event + event->len;
        }
}

void writers_reset(struct writers *writers, const struct inputs *inputs) {
    for (struct input_entry input = {0}; writers->has_file_events && inputs_next(inputs, &input);) {
        const struct watches watches = watch(writers, input.path);
        forget(writers, watches.file, "");
        forget(writers, watches.directory, watches.name);
    }
    writers->has_file_events = false;
}

void writers_prune(struct writers *writers) {
    struct known_watch *known = (void *)writers->watches.data;
    size_t kept = 0;
    for (size_t i = 0; i < writers->watches.length / sizeof *known; i++) {
        if (known[i].is_needed)
            known[kept++] = known[i];
        else
            inotify_rm_watch(writers->fd, known[i].number);
    }
    writers->watches.length = kept * sizeof *known;
}

const char *writers_find(struct writers *writers, const struct inputs *inputs) {
    for (struct input_entry input = {0}; writers->open.length > 0 && inputs_next(inputs, &input);) {
        const struct watches watches = watch(writers, input.path);
        const struct written_file *file =
            find(writers, watches.file, "") ?: find(writers, watches.directory, watches.name);
        struct stat status;
        if (file && stat(input.path, &status) == 0 && (file->is_modified || status.st_size == 0))
            return input.path;
    }
    return NULL;
}
