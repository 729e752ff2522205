#include "config/writers.h"

#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/stat.h>

#define BEGINS (IN_CREATE | IN_MODIFY)
#define ENDS (IN_CLOSE_WRITE | IN_DELETE | IN_MOVE)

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

/*
 * Only the directory tells of a file that is made anew, and only the file itself of writes through
 * a bind mount. Watching either again just returns its number.
 */
static struct watches watch(const struct writers *writers, const char *path) {
    char real[PATH_MAX];
    if (!realpath(path, real))
        snprintf(real, sizeof real, "%s", path);
    const uint32_t events = BEGINS | ENDS | IN_EXCL_UNLINK;
    struct watches watches = {.file = inotify_add_watch(writers->fd, real, events)};
    snprintf(watches.name, sizeof watches.name, "%.*s", NAME_MAX, basename(real));
    watches.directory = inotify_add_watch(writers->fd, dirname(real), events);
    return watches;
}

int writers_follow(struct writers *writers, const struct inputs *inputs) {
    if (writers->fd < 0 && (writers->fd = inotify_init1(IN_CLOEXEC | IN_NONBLOCK)) < 0)
        return -errno;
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

static void note_event(struct writers *writers, const struct inotify_event *event) {
    struct buffer *open = &writers->open;
    struct written_file noted = {event->wd, event->mask & IN_MODIFY, ""};
    snprintf(noted.name, sizeof noted.name, "%s", event->len > 0 ? event->name : "");
    struct written_file *file = find(writers, noted.watch, noted.name);
    if (file) {
        open->length -= sizeof *file;
        memmove(file, open->data + open->length, sizeof *file);
    }
    if (event->mask & BEGINS)
        buffer_append(open, &noted, sizeof noted);
    /* A close that was missed would hold reloads back for ever. */
    if (event->mask & IN_Q_OVERFLOW || open->failed)
        buffer_clear(open);
}

void writers_update(struct writers *writers) {
    _Alignas(struct inotify_event) char events[4 * KIB];
    for (ssize_t length; (length = read(writers->fd, events, sizeof events)) > 0;)
        for (const char *at = events; at < events + length;) {
            const struct inotify_event *event = (const void *)at;
            note_event(writers, event);
            at += sizeof *event + event->len;
        }
}

const char *writers_find(const struct writers *writers, const struct inputs *inputs) {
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
