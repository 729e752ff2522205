/* Which names a certificate is for, by the rules that curl follows. */
#pragma once

#include <openssl/x509v3.h>
#include <stdbool.h>

#define CERTIFICATE_NAME_SIZE 256

/* `name` is a host name without a final dot, or an IP address. */
bool certificate_is_for(X509 *certificate, const char *name);

/* NULL if there is none, or if `alternatives` has a host or an address, which then count alone. */
const ASN1_STRING *certificate_common_name(const X509 *certificate,
                                           const GENERAL_NAMES *alternatives);

/* Copies a host name in lower case and without a final dot. Returns whether it can be one. */
bool certificate_name_fold(const unsigned char *name, size_t length,
                           char folded[static CERTIFICATE_NAME_SIZE]);
