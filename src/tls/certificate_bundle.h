/*
 * A set of certificates that never changes, as one run of bytes that includes its index. So after
 * an upgrade it is used where it lies in the state, however large it is, and copied out after the
 * pause. Any thread may use one.
 */
#pragma once

#include <openssl/sha.h>

#include "tls/certificate.h"

struct certificate_bundle;

/* Starts out as BUNDLE_BUILDER_EMPTY. Running out of memory shows only at the end. */
struct bundle_builder {
    struct state_writer writer;
    struct buffer index;
    size_t begun;
    uint32_t count;
    uint64_t first_names; /* a hash of the first certificate's */
};

#define BUNDLE_BUILDER_EMPTY                                                                       \
    { .writer.fd = -1 }
#define cleanup_bundle cleanup(certificate_bundle_put)

void bundle_builder_add(struct bundle_builder *builder, struct state_record certificate);
void bundle_builder_add_authority(struct bundle_builder *builder, X509 *authority);

/* Returns `previous` again if that is the same, or NULL when out of memory. */
struct certificate_bundle *bundle_builder_finish(struct bundle_builder *builder,
                                                 struct certificate_bundle *previous);
void bundle_builder_free(struct bundle_builder *builder);

/* `bytes` must last until it is detached. Returns NULL when out of memory. */
struct certificate_bundle *certificate_bundle_borrow(struct state_record bytes);

/* The bundle may be NULL for all of the following, and then has no certificates. */
struct certificate_bundle *certificate_bundle_get(struct certificate_bundle *bundle);
void certificate_bundle_put(struct certificate_bundle **pointer);

/* Makes its bytes its own, and returns them. Without the memory for that, it ends up empty. */
struct state_record certificate_bundle_detach(struct certificate_bundle *bundle);

/* These two detach it. What they return lasts as long as the bundle. */
struct state_record certificate_bundle_all(struct certificate_bundle *bundle);
struct state_record certificate_bundle_find(struct certificate_bundle *bundle, const char *path);

#define BUNDLE_CERTIFICATE 1
#define for_each_certificate(certificate, bundle)                                                  \
    state_for_each (certificate, certificate_bundle_all(bundle), BUNDLE_CERTIFICATE)

/*
 * Gives `tls` a certificate of each key type for `name`: those for exactly that, or else for a
 * wildcard, or else the first and its like. `name` is in lower case. Returns whether there was any.
 */
bool certificate_bundle_present(struct certificate_bundle *bundle, const char *name, SSL *tls);

/* Adds the authorities with this subject. They last as long as the bundle. Returns 0 or -ENOMEM. */
int certificate_bundle_find_authorities(struct certificate_bundle *bundle, const X509_NAME *subject,
                                        STACK_OF(X509) * found);

/* Tells the client which authorities it may show a certificate from, if they are few. */
bool certificate_bundle_name_authorities(struct certificate_bundle *bundle, SSL *tls);

/* SHA256_DIGEST_LENGTH bytes that differ if the certificates do. */
const uint8_t *certificate_bundle_digest(const struct certificate_bundle *bundle);
