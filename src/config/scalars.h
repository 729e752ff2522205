/* The types of single values: how each is read from text, and written back. */
#pragma once

#include "config/keys.h"

/* Stands for "auto". Only `timeouts.queue` keeps it once the settings are loaded. */
#define DURATION_AUTO QUEUE_AUTO

/* What follows this may be a private key, so no error quotes it. */
#define PEM_START "-----BEGIN"

/* The value being parsed. */
struct reading {
    struct loader *loader;
    const struct key *key;
    const struct node *node;
    struct buffer *errors; /* may be NULL */
};

struct scalar {
    size_t size;
    bool binary; /* may hold any byte */

    /* Returns 0, or -EINVAL with the reason in `reading->errors`. */
    int (*parse)(const struct reading *reading, void *field);

    /* Appends the normal spelling, unquoted. */
    void (*format)(const struct key *key, const void *field, struct buffer *out);
};

/* scalars.c */
extern const struct scalar scalar_number, scalar_boolean, scalar_word, scalar_duration,
    scalar_period, scalar_duration_or_auto, scalar_rate, scalar_bandwidth, scalar_bytes;

/* address_values.c */
extern const struct scalar scalar_path, scalar_log_path, scalar_socket_path, scalar_http_path,
    scalar_listen_address, scalar_optional_address, scalar_server_address, scalar_source,
    scalar_cidr, scalar_http_host, scalar_server_name, scalar_credential, scalar_tls_name,
    scalar_alpn, scalar_file_mode, scalar_group;

/* The enum value that `node` spells for a key with `words`, or -EINVAL. `node` may be NULL. */
int key_word_value(const struct key *key, const struct node *node);

bool node_is_on(const struct node *node);  /* true, yes, on */
bool node_is_off(const struct node *node); /* false, no, off */
