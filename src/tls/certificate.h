/*
 * One certificate as plain data: a record in the encoding of the upgrade state. It is either ours,
 * with its chain and key, or an authority's. OpenSSL's objects take much longer to make and more
 * memory to keep, so they are made from the record only when a handshake needs them.
 */
#pragma once

#include <openssl/decoder.h>

#include "base/state.h"
#include "tls/certificate_file.h"

/* The record's fields. An authority has only DER and the two times. */
enum certificate_field {
    CERTIFICATE_DER = 1, /* one for each of the chain, the leaf first */
    CERTIFICATE_KEY = 2,
    CERTIFICATE_PATH = 3,
    CERTIFICATE_DIGEST = 4, /* of the files that it was made from */
    CERTIFICATE_NAME = 5,   /* one for each host name, in lower case */
    CERTIFICATE_KEY_TYPE = 6,
    CERTIFICATE_NOT_BEFORE = 7, /* seconds since 1970; both hold for the whole chain */
    CERTIFICATE_NOT_AFTER = 8,
    CERTIFICATE_USES = 9, /* a bit for each enum certificate_use that it allows */
};

enum certificate_use {
    USE_SERVER,
    USE_CLIENT,
    USE_AUTHORITY,
};

enum key_type {
    KEY_ECDSA,
    KEY_RSA,
    KEY_RSA_PSS,
    KEY_ED25519,
    KEY_ED448,
    KEY_TYPES,
};

/* Setting one up takes as long as decoding 15 keys. Starts out zeroed, and must not move. */
struct key_decoder {
    OSSL_DECODER_CTX *context;
    EVP_PKEY *key;
};

struct parsed_certificate {
    X509 *leaf;
    STACK_OF(X509) * issuers;
    EVP_PKEY *key; /* NULL for an authority */
};

/* The two files of a certificate of ours, both parsed. They may be one and the same. */
struct certificate_pair {
    const char *path;
    const char *key_path;
    const struct certificate_file *file;
    const struct certificate_file *key_file;
};

void key_decoder_free(struct key_decoder *decoder);

/* Writes the fields, if the key fits and the chain is whole and strong enough. */
int certificate_write(const struct certificate_pair *pair, struct key_decoder *decoder,
                      struct state_writer *writer, struct buffer *errors);
void certificate_write_authority(X509 *authority, struct state_writer *writer);

/* Returns 0, or -ENOMEM also if the record is damaged. */
int certificate_parse(struct state_record certificate, struct parsed_certificate *parsed);
void parsed_certificate_free(struct parsed_certificate *parsed);

const char *certificate_path(struct state_record certificate);
enum key_type certificate_key_type(struct state_record certificate);
const char *key_type_name(enum key_type type);
time_t certificate_expiry(struct state_record certificate);
uint64_t certificate_seconds(const ASN1_TIME *time); /* since 1970; 0 if it is malformed */

/* Whether a peer could accept it now. Returns 0, -EAGAIN if it is not valid yet, or -EINVAL. */
int certificate_judge(struct state_record certificate, enum certificate_use use,
                      struct buffer *errors);
