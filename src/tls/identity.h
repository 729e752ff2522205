/* What a finished handshake says of the client, as the texts that logs and PROXY headers carry. */
#pragma once

#include <openssl/types.h>

#include "tls/session.h"

struct tls_identity {
    struct tls_peer peer; /* points into the rest */
    char alpn[TLS_NAME_MAX + 1];
    char subject[TLS_NAME_MAX + 1];
    char common_name[TLS_NAME_MAX + 1];
};

/* `identity` starts out zeroed. Returns 0 or -ENOMEM. */
int tls_identity_read(struct tls_identity *identity, const SSL *tls);
