/*
 * Records: RFC 8446, section 5.1. ClientHello: section 4.1.2. server_name: RFC 6066, section 3.
 * ALPN: RFC 7301, section 3.1.
 *
 * Only the framing and what is asked for are validated; versions and ciphers are left to the
 * server.
 */
#include "wire/hello.h"

#include <string.h>

#include "wire/host.h"

enum {
    RECORD_HEADER_LENGTH = 5,
    RECORD_BODY_MAX = 1 << 14,
    RECORD_TYPE_HANDSHAKE = 22,
    RECORD_VERSION_MAJOR = 3,
    MESSAGE_TYPE_CLIENT_HELLO = 1,
    VERSION_AND_RANDOM_LENGTH = 2 + 32,
    EXTENSION_SERVER_NAME = 0,
    EXTENSION_ALPN = 16,
    NAME_TYPE_HOST = 0,
};

/*
 * Reads the bodies of consecutive records as one run of bytes, since a record may end anywhere,
 * even within a number. The first failure sticks, and later reads yield nothing.
 */
struct reader {
    const uint8_t *next;
    size_t stream_left;
    size_t record_left;
    size_t position;         /* in the handshake message */
    enum wire_result result; /* WIRE_DONE until something fails */
};

static bool reader_is_ok(const struct reader *reader) {
    return reader->result == WIRE_DONE;
}

static void reader_require(struct reader *reader, bool condition, enum wire_result otherwise) {
    if (reader_is_ok(reader) && !condition)
        reader->result = otherwise;
}

static void reader_open_record(struct reader *reader) {
    reader_require(reader, hello_is_tls(reader->next, reader->stream_left), WIRE_INVALID);
    reader_require(reader, reader->stream_left >= RECORD_HEADER_LENGTH, WIRE_MORE);
    if (!reader_is_ok(reader))
        return;
    const size_t length = wire_get_u16(reader->next + 3);
    reader_require(reader, length > 0 && length <= RECORD_BODY_MAX, WIRE_INVALID);
    reader->record_left = length;
    reader->next += RECORD_HEADER_LENGTH;
    reader->stream_left -= RECORD_HEADER_LENGTH;
}

/* Copies the next `count` bytes to `out`, or skips them if it is NULL. */
static void reader_take(struct reader *reader, uint8_t *out, size_t count) {
    while (count > 0 && reader_is_ok(reader)) {
        if (reader->stream_left == 0) {
            reader->result = WIRE_MORE;
        } else if (reader->record_left == 0) {
            reader_open_record(reader);
        } else {
            const size_t step = MIN(count, MIN(reader->record_left, reader->stream_left));
            if (out)
                out = mempcpy(out, reader->next, step);
            reader->next += step;
            reader->stream_left -= step;
            reader->record_left -= step;
            reader->position += step;
            count -= step;
        }
    }
}

/* A big-endian number of up to three bytes. */
static size_t reader_number(struct reader *reader, size_t width) {
    uint8_t bytes[3] = {0};
    reader_take(reader, bytes + sizeof bytes - width, width);
    return (size_t)bytes[0] << 16 | wire_get_u16(bytes + 1);
}

/* Like reader_number(), within a structure that ends at position `end`. */
static size_t reader_field(struct reader *reader, size_t width, size_t end) {
    reader_require(reader, reader->position + width <= end, WIRE_INVALID);
    return reader_number(reader, width);
}

/* Reads the length of a vector that must fit before `end`, and returns where the vector ends. */
static size_t reader_open_vector(struct reader *reader, size_t width, size_t end) {
    const size_t length = reader_field(reader, width, end);
    reader_require(reader, reader->position + length <= end, WIRE_INVALID);
    return reader->position + length;
}

static void reader_skip_to(struct reader *reader, size_t position) {
    reader_take(reader, NULL, position - reader->position);
}

static bool reader_is_before(const struct reader *reader, size_t end) {
    return reader_is_ok(reader) && reader->position < end;
}

static void read_host_name(struct reader *reader, size_t end, char name[static HOST_MAX + 1]) {
    uint8_t raw[HOST_MAX + 1] = {0}; /* with room for a final dot */
    size_t length = end - reader->position;
    /* A second name is refused: the server might use a different one than the route did. */
    reader_require(reader, name[0] == '\0' && length <= sizeof raw, WIRE_INVALID);
    reader_take(reader, raw, length);
    if (reader_is_ok(reader))
        reader->result = wire_copy_host(raw, length, name);
}

static void read_name_list(struct reader *reader, size_t end, char name[static HOST_MAX + 1]) {
    const size_t list_end = reader_open_vector(reader, 2, end);
    reader_require(reader, list_end == end && reader->position < end, WIRE_INVALID);
    while (reader_is_before(reader, end)) {
        const size_t type = reader_field(reader, 1, end);
        const size_t entry_end = reader_open_vector(reader, 2, end);
        if (type == NAME_TYPE_HOST)
            read_host_name(reader, entry_end, name);
        reader_skip_to(reader, entry_end);
    }
}

static void read_protocol_list(struct reader *reader, size_t end, struct hello_alpn *alpn) {
    const size_t list_end = reader_open_vector(reader, 2, end);
    const size_t length = list_end - reader->position;
    reader_require(reader, list_end == end && length > 0 && alpn->length == 0, WIRE_INVALID);
    reader_require(reader, length <= sizeof alpn->list, WIRE_TOO_LONG);
    reader_take(reader, alpn->list, length);
    for (size_t at = 0; reader_is_ok(reader) && at < length; at += 1 + alpn->list[at])
        reader_require(reader, alpn->list[at] > 0 && alpn->list[at] < length - at, WIRE_INVALID);
    if (reader_is_ok(reader))
        alpn->length = length;
}

/* Reads the message's header, and returns where the message ends. */
static size_t open_message(struct reader *reader, const uint8_t *data, size_t length) {
    *reader = (struct reader){.next = data, .stream_left = length, .result = WIRE_DONE};
    const size_t type = reader_number(reader, 1);
    reader_require(reader, type == MESSAGE_TYPE_CLIENT_HELLO, WIRE_INVALID);
    const size_t body_length = reader_number(reader, 3);
    const size_t end = reader->position + body_length;
    reader_require(reader, RECORD_HEADER_LENGTH + end <= HELLO_PARSE_MAX, WIRE_TOO_LONG);
    return end;
}

/* `alpn` may be NULL. */
static void read_body(struct reader *reader, size_t end, char name[static HOST_MAX + 1],
                      struct hello_alpn *alpn) {
    reader_require(reader, reader->position + VERSION_AND_RANDOM_LENGTH <= end, WIRE_INVALID);
    reader_take(reader, NULL, VERSION_AND_RANDOM_LENGTH);
    reader_skip_to(reader, reader_open_vector(reader, 1, end)); /* session id */
    reader_skip_to(reader, reader_open_vector(reader, 2, end)); /* cipher suites */
    reader_skip_to(reader, reader_open_vector(reader, 1, end)); /* compression methods */
    /* Before TLS 1.3 a hello may end here. */
    if (!reader_is_before(reader, end))
        return;
    const size_t list_end = reader_open_vector(reader, 2, end);
    reader_require(reader, list_end == end, WIRE_INVALID);
    bool seen_names = false;
    while (reader_is_before(reader, end)) {
        const size_t type = reader_field(reader, 2, end);
        const size_t extension_end = reader_open_vector(reader, 2, end);
        if (type == EXTENSION_SERVER_NAME) {
            reader_require(reader, !seen_names, WIRE_INVALID);
            seen_names = true;
            read_name_list(reader, extension_end, name);
        } else if (type == EXTENSION_ALPN && alpn) {
            read_protocol_list(reader, extension_end, alpn);
        }
        reader_skip_to(reader, extension_end);
    }
}

bool hello_is_tls(const uint8_t *data, size_t length) {
    return length > 0 && data[0] == RECORD_TYPE_HANDSHAKE &&
           (length == 1 || data[1] == RECORD_VERSION_MAJOR);
}

enum wire_result hello_parse(struct hello_progress *progress, const uint8_t *data, size_t length,
                             char name[static HOST_MAX + 1]) {
    const size_t available = MIN(length, HELLO_PARSE_MAX);
    struct reader reader;
    const size_t end = open_message(&reader, data, available);

    /* Until the message is whole, read only the record headers that are new since the last call. */
    struct reader ahead = reader;
    if (progress->message_offset > reader.position) {
        ahead.next = data + progress->stream_offset;
        ahead.stream_left = available - progress->stream_offset;
        ahead.position = progress->message_offset;
        ahead.record_left = progress->record_left;
    }
    reader_skip_to(&ahead, end);
    *progress = (struct hello_progress){.stream_offset = (uint32_t)(ahead.next - data),
                                        .message_offset = (uint32_t)ahead.position,
                                        .record_left = (uint32_t)ahead.record_left};
    name[0] = '\0';
    if (!reader_is_ok(&ahead))
        return ahead.result == WIRE_MORE && length >= HELLO_PARSE_MAX ? WIRE_TOO_LONG
                                                                      : ahead.result;

    read_body(&reader, end, name, NULL);
    if (!reader_is_ok(&reader))
        name[0] = '\0';
    return reader.result;
}

enum wire_result hello_read_alpn(const uint8_t *data, size_t length, struct hello_alpn *alpn) {
    struct reader reader;
    char name[HOST_MAX + 1] = "";
    const size_t end = open_message(&reader, data, length);
    alpn->length = 0;
    read_body(&reader, end, name, alpn);
    return reader.result;
}

bool hello_offers(const struct hello_alpn *alpn, const char *protocol) {
    const size_t length = strlen(protocol);
    for (size_t at = 0; at < alpn->length; at += 1 + alpn->list[at])
        if (alpn->list[at] == length && memcmp(alpn->list + at + 1, protocol, length) == 0)
            return true;
    return false;
}
