/* What a client sends first: PROXY headers and ClientHellos. They are built from the protocols'
 * specifications and share no code with the daemon. */
#pragma once

#include "base/util.h"

#define PROXY_V2_SIGNATURE_TEXT "\r\n\r\n\0\r\nQUIT\n"

struct bytes {
    char *data;
    size_t size;
};

#define BYTES(literal) bytes_copy(literal, sizeof(literal) - 1)
struct bytes bytes_copy(const void *data, size_t size);
struct bytes bytes_of_text(const char *text);
struct bytes bytes_join(struct bytes first, struct bytes second);

/* Both addresses are of one family. `tlv_size` adds a TLV of an unknown type, unless it is 0. */
const char *proxy_v1_line(const char *source, const char *destination);
struct bytes proxy_v2_header(const char *source, const char *destination, size_t tlv_size);

/* The name, which may be NULL, comes last, after `padding` bytes of another extension. The message
 * is cut into records of at most `record_size` bytes. */
struct bytes client_hello_shaped(const char *name, size_t padding, size_t record_size);
struct bytes client_hello(const char *name);

void send_opening(int fd, struct bytes opening);
void expect_opening(int fd, struct bytes opening);

/* A new client that has sent the opening. */
int client_open_with(const char *address, struct bytes opening);

/* Sends a byte now and then until the connection is reset, which must be before they run out. */
void dribble_until_reset(int fd, struct bytes opening);
