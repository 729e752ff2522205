/* Takes the certificates and the private key out of a file, in whichever way it was saved. */
#pragma once

#include <openssl/x509.h>

#include "base/buffer.h"

/* Starts out zeroed. */
struct certificate_file {
    struct buffer text;
    STACK_OF(X509) * certificates; /* in the file's order */
    struct buffer key;             /* in DER; empty if there is none */
    bool has_encrypted_key;
};

#define cleanup_certificate_file cleanup(certificate_file_free)

/* Fills `text`. It blocks. */
int certificate_file_read(struct certificate_file *file, const char *path, struct buffer *errors);

/* Fills the rest from `text`, which is PEM or DER. `path` is for messages. */
int certificate_file_parse(struct certificate_file *file, const char *path, struct buffer *errors);

void certificate_file_free(struct certificate_file *file);

/* Frees a buffer that may hold a private key. */
void secret_buffer_free(struct buffer *buffer);
