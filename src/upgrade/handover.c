#include "upgrade/handover.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/units.h"
#include "upgrade/version1.h"

#define MAGIC "culvert-state\n"
#define MAGIC_LENGTH (sizeof MAGIC - 1)
#define VERSION_LENGTH 4

#define OBJECT struct handover
const struct state_field handover_fields[] = {
    STATE_TEXT(1, old_version),  STATE_TEXT(2, program),
    STATE_TIME(3, paused_at),    STATE_FLAG(4, reload_due),
    STATE_FLAG(5, upgrade_due),  STATE_FD(6, main_loop.epoll),
    STATE_FD(7, main_loop.wake), STATE_FD(8, signal_fd),
    STATE_FD(9, access_log_fd),  {0},
};
#undef OBJECT

int handover_descriptor(const char *variable) {
    const char *text = getenv(variable);
    uint64_t number;
    return text && number_parse(text, &number, NULL) == 0 && number <= INT_MAX ? (int)number : -1;
}

static bool is_ours(const char *entry) {
    static const char *const names[] = {HANDOVER_STATE "=", HANDOVER_REHEARSE "=",
                                        HANDOVER_OLD_PROGRAM "=", HANDOVER_NEW_PROGRAM "=",
                                        HANDOVER_FAILURE "="};
    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        if (strncmp(entry, names[i], strlen(names[i])) == 0)
            return true;
    return false;
}

char **handover_environment(char *const *extra, size_t extra_count) {
    size_t count = 0;
    while (environ[count])
        count++;
    char **environment = calloc(count + extra_count + 1, sizeof(char *));
    if (!environment)
        return NULL;
    char **next = mempcpy(environment, extra, extra_count * sizeof(char *));
    for (size_t i = 0; i < count; i++)
        if (!is_ours(environ[i]))
            *next++ = environ[i];
    return environment;
}

int handover_new_file(void) {
    const int fd = memfd_create("culvert", MFD_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

/*
 * Reading it instead would hold every buffered byte a third time. It is not populated, since the
 * pause has no need of the pages with certificates.
 */
int handover_map(int fd, struct state_record *contents) {
    struct stat status;
    if (fstat(fd, &status) < 0)
        return -errno;
    const size_t length = (size_t)status.st_size;
    const char *data = length > 0 ? mmap(NULL, length, PROT_READ, MAP_PRIVATE, fd, 0) : NULL;
    if (data == MAP_FAILED)
        return -errno;
    *contents = (struct state_record){data, length};
    return 0;
}

void handover_unmap(struct state_record *contents) {
    if (contents->length > 0)
        munmap((void *)(uintptr_t)contents->data, contents->length);
    *contents = (struct state_record){0};
}

void handover_wipe(int fd) {
    struct stat status;
    if (fstat(fd, &status) < 0 || status.st_nlink > 0 || status.st_size == 0)
        return;
    const size_t length = (size_t)status.st_size;
    void *data = mmap(NULL, length, PROT_WRITE, MAP_SHARED | MAP_POPULATE, fd, 0);
    if (data == MAP_FAILED)
        return;
    explicit_bzero(data, length);
    munmap(data, length);
}

int handover_begin_state(struct state_writer *writer) {
    writer->fd = handover_new_file();
    buffer_puts(&writer->out, MAGIC);
    buffer_append(&writer->out, (const uint8_t[VERSION_LENGTH]){STATE_VERSION}, VERSION_LENGTH);
    return MIN(writer->fd, 0);
}

int handover_end_state(struct state_writer *writer, const struct handover *handover) {
    const size_t record = state_begin(writer, STATE_UPGRADE);
    state_put_fields(writer, handover_fields, handover);
    state_end(writer, record);
    state_put_bytes(writer, STATE_END, NULL, 0);
    return state_flush(writer);
}

int saved_state_read(struct saved_state *state, struct state_record bytes, struct buffer *errors) {
    const size_t head = MAGIC_LENGTH + VERSION_LENGTH;
    state->handover = (struct handover)HANDOVER_EMPTY;
    if (bytes.length < head || memcmp(bytes.data, MAGIC, MAGIC_LENGTH) != 0)
        return buffer_fail(errors, -EBADMSG, "cannot read the state: it is not culvert's\n");
    state->version =
        (uint32_t)state_number((struct state_record){bytes.data + MAGIC_LENGTH, VERSION_LENGTH});
    if (state->version < 1 || state->version > STATE_VERSION)
        return buffer_fail(
            errors, -EBADMSG,
            "cannot read the state: it has format %u, and culvert %s knows those up to %d\n",
            state->version, PACKAGE_VERSION, STATE_VERSION);
    struct state_record records = {bytes.data + head, bytes.length - head};
    int result = 0;
    if (state->version == 1) {
        state->converted.fd = -1;
        result = version1_convert(records, &state->converted, errors);
        records = (struct state_record){state->converted.out.data, state->converted.out.length};
    }
    result = result ?: state_reader_init(&state->reader, records)
        ?: state_get_fields(state_first(&state->reader, STATE_UPGRADE), handover_fields, &state->handover);
    return result == 0 ? 0
                       : buffer_fail(errors, result, "cannot read the state: %s\n",
                                     result == -EBADMSG ? "it is damaged" : strerror(-result));
}

int saved_state_open(struct saved_state *state, struct buffer *errors) {
    const int result = handover_map(handover_descriptor(HANDOVER_STATE), &state->mapping);
    return result < 0
               ? buffer_fail(errors, result, "cannot read the state: %s\n", strerror(-result))
               : saved_state_read(state, state->mapping, errors);
}

void saved_state_close(struct saved_state *state) {
    state_reader_free(&state->reader);
    state_writer_free(&state->converted);
    handover_unmap(&state->mapping);
}

void handover_seal_descriptors(void) {
    close_range(STDERR_FILENO + 1, ~0U, CLOSE_RANGE_CLOEXEC);
}
