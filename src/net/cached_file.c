#include "net/cached_file.h"

#include <fcntl.h>
#include <string.h>

#define MAX_SIZE (256 * MIB)

int cached_file_refresh(struct cached_file *file, const char *path) {
    struct file_stamp stamp = {0};
    file_stamp_add(&stamp, path);
    if (stamp.hash == file->seen.hash && !file->seen.is_recent)
        return 0;

    cleanup_buffer struct buffer text = {0};
    cleanup_close int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    const int result = fd < 0 ? -errno : buffer_read(&text, fd, MAX_SIZE);
    if (result < 0 && result != -ENOENT && result != -EACCES)
        return result;

    file->seen = stamp;
    if (file->version == 0 || strcmp(buffer_text(&text), buffer_text(&file->text)) != 0) {
        buffer_free(&file->text);
        file->text = text;
        text = (struct buffer){0};
        file->version++;
    }
    return 0;
}
