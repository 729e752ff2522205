/* Whether a server's certificate is to be trusted for a name, by the rules that curl follows. */
#pragma once

#include <openssl/types.h>

#include "base/buffer.h"

/*
 * Judges a finished handshake. `name` is a host name without a final dot, an IP address, or empty
 * to verify the chain alone. Returns 0 or -EINVAL.
 */
int certificate_verify(const SSL *tls, const char *name, struct buffer *errors);
