/* The packets are in "Message Formats", in the protocol chapter of PostgreSQL's manual. */
#include "wire/postgres.h"

#include <arpa/inet.h>
#include <string.h>

enum {
    HEADER_LENGTH = 8, /* a length that counts itself, then a version or a request's code */
    VERSION_MAJOR = 3,
    REQUEST_MAJOR = 1234,
    CANCEL_MINOR = 5678,
    SSL_MINOR = 5679,
    GSSENC_MINOR = 5680,
    CANCEL_LENGTH_MIN = 12 + 1, /* the secret is 4 bytes before protocol 3.2, and then up to 256 */
    CANCEL_LENGTH_MAX = 12 + 256,
};

const uint8_t postgres_ssl_request[] = {0,
                                        0,
                                        0,
                                        HEADER_LENGTH,
                                        REQUEST_MAJOR >> 8,
                                        REQUEST_MAJOR & 0xff,
                                        SSL_MINOR >> 8,
                                        SSL_MINOR & 0xff};

enum wire_result postgres_parse(const uint8_t *data, size_t length, enum postgres_opening *opening,
                                size_t *used) {
    /* No opening is as long as 64 KiB, which tells other protocols by their first bytes. */
    if ((length > 0 && data[0] != 0) || (length > 1 && data[1] != 0))
        return WIRE_INVALID;
    if (length < HEADER_LENGTH)
        return WIRE_MORE;
    const size_t size = wire_get_u16(data + 2);
    const unsigned major = wire_get_u16(data + 4), minor = wire_get_u16(data + 6);
    if (major == VERSION_MAJOR && size >= HEADER_LENGTH)
        *opening = POSTGRES_STARTUP_MESSAGE;
    else if (major == REQUEST_MAJOR && minor == SSL_MINOR && size == HEADER_LENGTH)
        *opening = POSTGRES_SSL_REQUEST;
    else if (major == REQUEST_MAJOR && minor == GSSENC_MINOR && size == HEADER_LENGTH)
        *opening = POSTGRES_GSSENC_REQUEST;
    else if (major == REQUEST_MAJOR && minor == CANCEL_MINOR && size >= CANCEL_LENGTH_MIN &&
             size <= CANCEL_LENGTH_MAX)
        *opening = POSTGRES_CANCEL_REQUEST;
    else
        return WIRE_INVALID;
    *used = size;
    return size > POSTGRES_OPENING_MAX ? WIRE_TOO_LONG : size > length ? WIRE_MORE : WIRE_DONE;
}

size_t postgres_encode_refusal(const char *message, uint8_t out[static POSTGRES_REFUSAL_MAX]) {
    /* Severity, twice; SQLSTATE invalid_authorization_specification; and the message's tag. */
    static const char fields[] = "SFATAL\0VFATAL\0C28000\0M";
    uint8_t *end = mempcpy(out + 1 + sizeof(uint32_t), fields, sizeof fields - 1);
    const size_t room = POSTGRES_REFUSAL_MAX - (size_t)(end - out) - 2;
    end = mempcpy(end, message, strnlen(message, room));
    end = mempcpy(end, "\0", 2); /* ends the message, and the fields */

    const uint32_t length = htonl((uint32_t)(end - out - 1));
    out[0] = 'E';
    memcpy(out + 1, &length, sizeof length);
    return (size_t)(end - out);
}
