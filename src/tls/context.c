#include "tls/context.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <string.h>

#include "tls/certificate_name.h"
#include "tls/handshake.h"
#include "tls/ticket.h"

#define SUITES_1_3 "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256"
#define SUITES_1_2                                                                                 \
    "ECDHE-ECDSA-AES128-GCM-SHA256:ECDHE-RSA-AES128-GCM-SHA256:"                                   \
    "ECDHE-ECDSA-AES256-GCM-SHA384:ECDHE-RSA-AES256-GCM-SHA384:"                                   \
    "ECDHE-ECDSA-CHACHA20-POLY1305:ECDHE-RSA-CHACHA20-POLY1305"
#define SECURITY_LEVEL 2

/* The list's length, the kind of name and the name's length: RFC 6066, section 3. */
#define SERVER_NAME_HEAD 5

/* What the callbacks need to know of one SSL, which frees it. */
struct negotiation {
    const struct listener_config *listener;
    const char *protocol;
    bool verifies;
    struct certificate_source *own;
    struct certificate_bundle *authorities; /* the same for its ticket as for its verification */
    char name[CERTIFICATE_NAME_SIZE];       /* the server's, or empty */
};

/*
 * All that differs between listeners or pools is set on each SSL, so a role needs only one SSL_CTX.
 * Each thread has its own, as a handshake switches the key log there.
 */
static struct {
    pthread_key_t by_role[TLS_ROLES];
    pthread_mutex_t lock; /* for making one */
    int slot;             /* of the negotiation in an SSL */
} shared = {.lock = PTHREAD_MUTEX_INITIALIZER, .slot = -1};

const char *tls_error_text(void) {
    const unsigned long error = ERR_peek_error();
    if (ERR_SYSTEM_ERROR(error))
        return strerror(ERR_GET_REASON(error));
    const char *reason = ERR_reason_error_string(error);
    return reason ? reason : "the connection broke";
}

static struct negotiation *negotiation_of(const SSL *tls) {
    return SSL_get_ex_data(tls, shared.slot);
}

static void free_negotiation(void *tls, void *pointer, CRYPTO_EX_DATA *slots, int slot, long number,
                             void *argument) {
    (void)tls, (void)slots, (void)slot, (void)number, (void)argument;
    cleanup_free struct negotiation *negotiation = pointer;
    if (!negotiation)
        return;
    certificate_source_put(negotiation->own);
    certificate_bundle_put(&negotiation->authorities);
}

/*
 * Any certificate of the authorities ends a chain, be it an intermediate or the peer's own. So only
 * those matter that the peer has sent, or that have issued one that it has.
 */
static int find_anchors(struct certificate_bundle *authorities, X509_STORE_CTX *verification,
                        STACK_OF(X509) * anchors) {
    const STACK_OF(X509) *sent = X509_STORE_CTX_get0_untrusted(verification);
    int result = certificate_bundle_find_authorities(
        authorities, X509_get_subject_name(X509_STORE_CTX_get0_cert(verification)), anchors);
    for (int i = 0; result == 0 && i < sk_X509_num(sent); i++)
        result = certificate_bundle_find_authorities(
            authorities, X509_get_issuer_name(sk_X509_value(sent, i)), anchors);
    return result;
}

/* OpenSSL has set the purpose by our role, and the strength by the security level. */
static int verify_peer(X509_STORE_CTX *verification, void *argument) {
    (void)argument;
    const SSL *tls = X509_STORE_CTX_get_ex_data(verification, SSL_get_ex_data_X509_STORE_CTX_idx());
    const struct negotiation *negotiation = negotiation_of(tls);
    if (!negotiation->verifies)
        return true;
    STACK_OF(X509) *anchors = sk_X509_new_null();
    int error = X509_V_ERR_OUT_OF_MEM;
    if (anchors && find_anchors(negotiation->authorities, verification, anchors) == 0) {
        X509_STORE_CTX_set0_trusted_stack(verification, anchors);
        X509_STORE_CTX_set_flags(verification, X509_V_FLAG_PARTIAL_CHAIN);
        error = X509_verify_cert(verification) == 1
                    ? X509_V_OK
                    : X509_STORE_CTX_get_error(verification) ?: X509_V_ERR_UNSPECIFIED;
    }
    sk_X509_free(anchors);
    if (error == X509_V_OK && !SSL_is_server(tls) && negotiation->name[0] &&
        !certificate_is_for(X509_STORE_CTX_get0_cert(verification), negotiation->name))
        error = X509_V_ERR_HOSTNAME_MISMATCH;
    X509_STORE_CTX_set_error(verification, error);
    return error == X509_V_OK;
}

int tls_verify_result(const SSL *tls, struct buffer *errors) {
    const long result = SSL_get_verify_result(tls);
    if (negotiation_of(tls)->verifies && SSL_is_init_finished(tls) &&
        !SSL_get0_peer_certificate(tls))
        return invalid(errors, "the peer has no certificate");
    if (result == X509_V_ERR_HOSTNAME_MISMATCH)
        return invalid(errors, "name mismatch: the certificate is not for %s",
                       negotiation_of(tls)->name);
    return result == X509_V_OK ? 0 : invalid(errors, "%s", X509_verify_cert_error_string(result));
}

/*
 * A session is resumed only in the context that made it. That is one listener, one server name and
 * one content of `client_ca`, so a ticket takes a client nowhere that its certificate would not.
 */
static int on_client_hello(SSL *tls, int *alert, void *argument) {
    (void)argument;
    struct negotiation *negotiation = negotiation_of(tls);
    const uint8_t *extension;
    size_t length;
    if (!SSL_client_hello_get0_ext(tls, TLSEXT_TYPE_server_name, &extension, &length) ||
        length < SERVER_NAME_HEAD ||
        !certificate_name_fold(extension + SERVER_NAME_HEAD, length - SERVER_NAME_HEAD,
                               negotiation->name))
        negotiation->name[0] = '\0';

    cleanup_buffer struct buffer scope = {0};
    uint8_t digest[SHA256_DIGEST_LENGTH];
    buffer_append(&scope, certificate_bundle_digest(negotiation->authorities), sizeof digest);
    buffer_printf(&scope, "%d %s %s", negotiation->verifies, negotiation->listener->name,
                  negotiation->name);
    *alert = SSL_AD_INTERNAL_ERROR;
    return !scope.failed && SHA256((const uint8_t *)scope.data, scope.length, digest) &&
                   SSL_set_session_id_context(tls, digest, sizeof digest)
               ? SSL_CLIENT_HELLO_SUCCESS
               : SSL_CLIENT_HELLO_ERROR;
}

/* OpenSSL keeps the name with the session only if a callback accepts it. */
/* NOLINTNEXTLINE(readability-non-const-parameter): OpenSSL sets the signature */
static int on_server_name(SSL *tls, int *alert, void *argument) {
    (void)tls, (void)alert, (void)argument;
    return SSL_TLSEXT_ERR_OK;
}

static int on_certificate_due(SSL *tls, void *argument) {
    (void)argument;
    const struct negotiation *negotiation = negotiation_of(tls);
    cleanup_bundle struct certificate_bundle *own = certificate_source_bundle(negotiation->own);
    if (!SSL_is_server(tls))
        return !negotiation->own || certificate_bundle_present(own, "", tls);
    return certificate_bundle_present(own, negotiation->name, tls) &&
           certificate_bundle_name_authorities(negotiation->authorities, tls);
}

/* Its place in the client's list, where each protocol follows its length, or NULL. */
static const uint8_t *find_protocol(const char *protocol, const uint8_t *offered, size_t length) {
    for (size_t at = 0; protocol && at < length; at += 1U + offered[at])
        if (offered[at] == strlen(protocol) && offered[at] < length - at &&
            memcmp(&offered[at + 1], protocol, offered[at]) == 0)
            return &offered[at];
    return NULL;
}

/* With no protocol in common, RFC 7301 has the server refuse. One that lists none ignores ALPN. */
static int on_protocols(SSL *tls, const uint8_t **chosen, uint8_t *chosen_length,
                        const uint8_t *offered, unsigned length, void *argument) {
    (void)argument;
    const struct negotiation *negotiation = negotiation_of(tls);
    const struct listener_tls_config *config = &negotiation->listener->tls;
    const uint8_t *found = find_protocol(negotiation->protocol, offered, length);
    for (size_t i = 0; !found && i < config->alpn_count; i++)
        found = find_protocol(config->alpn[i], offered, length);
    if (!found)
        return config->alpn_count > 0 ? SSL_TLSEXT_ERR_ALERT_FATAL : SSL_TLSEXT_ERR_NOACK;
    *chosen_length = found[0];
    *chosen = found + 1;
    return SSL_TLSEXT_ERR_OK;
}

/*
 * Each resumption yields a fresh ticket, so a line of them could outlast the client's chain. The
 * first takes the time when that expires, and OpenSSL copies it to the others.
 */
static int on_ticket_due(SSL *tls, void *argument) {
    (void)argument;
    const STACK_OF(X509) *chain = SSL_get0_verified_chain(tls);
    if (!chain)
        return true;
    uint64_t expiry = UINT64_MAX;
    for (int i = 0; i < sk_X509_num(chain); i++)
        expiry = MIN(expiry, certificate_seconds(X509_get0_notAfter(sk_X509_value(chain, i))));
    return SSL_SESSION_set1_ticket_appdata(SSL_get_session(tls), &expiry, sizeof expiry);
}

static bool has_expired_chain(SSL_SESSION *session) {
    uint64_t expiry = 0;
    void *data;
    size_t length;
    if (SSL_SESSION_get0_ticket_appdata(session, &data, &length) && length == sizeof expiry)
        memcpy(&expiry, data, length);
    return SSL_SESSION_get0_peer(session) && expiry <= (uint64_t)time(NULL);
}

static SSL_TICKET_RETURN on_ticket_opened(SSL *tls, SSL_SESSION *session, const uint8_t *key_name,
                                          size_t length, SSL_TICKET_STATUS status, void *argument) {
    (void)tls, (void)key_name, (void)length, (void)argument;
    if ((status != SSL_TICKET_SUCCESS && status != SSL_TICKET_SUCCESS_RENEW) ||
        has_expired_chain(session))
        return SSL_TICKET_RETURN_IGNORE_RENEW;
    return status == SSL_TICKET_SUCCESS ? SSL_TICKET_RETURN_USE : SSL_TICKET_RETURN_USE_RENEW;
}

/* The record layer relies on these, so whatever the system's openssl.cnf has set is replaced. */
static bool restrict_to_aead(SSL_CTX *context) {
    SSL_CTX_clear_options(context, SSL_OP_NO_TICKET | SSL_OP_ALLOW_NO_DHE_KEX | SSL_OP_ENABLE_KTLS |
                                       SSL_OP_ALLOW_UNSAFE_LEGACY_RENEGOTIATION);
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_COMPRESSION);
    SSL_CTX_set_security_level(context, SECURITY_LEVEL);
    return SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION) &&
           SSL_CTX_set_max_proto_version(context, TLS1_3_VERSION) &&
           SSL_CTX_set_ciphersuites(context, SUITES_1_3) &&
           SSL_CTX_set_cipher_list(context, SUITES_1_2);
}

static bool set_up_server(SSL_CTX *context) {
    /* A client that puts ChaCha20 first has no AES instructions. */
    SSL_CTX_set_options(context, SSL_OP_CIPHER_SERVER_PREFERENCE | SSL_OP_PRIORITIZE_CHACHA);
    SSL_CTX_set_client_hello_cb(context, on_client_hello, NULL);
    SSL_CTX_set_tlsext_servername_callback(context, on_server_name);
    SSL_CTX_set_alpn_select_cb(context, on_protocols, NULL);
    return SSL_CTX_set_num_tickets(context, 1) && ticket_keys_attach(context) &&
           SSL_CTX_set_session_ticket_cb(context, on_ticket_due, on_ticket_opened, NULL);
}

static SSL_CTX *set_up_library(enum tls_role role) {
    if (shared.slot < 0)
        shared.slot = SSL_get_ex_new_index(0, NULL, NULL, NULL, free_negotiation);
    SSL_CTX *context =
        SSL_CTX_new(role == TLS_LISTENER ? TLS_server_method() : TLS_client_method());
    if (!context || shared.slot < 0 || (role != TLS_CHECK && !restrict_to_aead(context)) ||
        (role == TLS_LISTENER && !set_up_server(context))) {
        SSL_CTX_free(context);
        return NULL;
    }
    if (role != TLS_LISTENER)
        SSL_CTX_set_options(context, SSL_OP_NO_TICKET);
    if (role != TLS_CHECK)
        tls_handshake_prepare_context(context);
    SSL_CTX_set_mode(context, SSL_MODE_NO_AUTO_CHAIN);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_cert_cb(context, on_certificate_due, NULL);
    SSL_CTX_set_cert_verify_callback(context, verify_peer, NULL);
    return context;
}

static SSL_CTX *library_new(enum tls_role role) {
    pthread_mutex_lock(&shared.lock);
    SSL_CTX *library = set_up_library(role);
    pthread_mutex_unlock(&shared.lock);
    return library;
}

static void library_free(void *library) {
    SSL_CTX_free(library);
}

static void make_library_keys(void) {
    for (int role = 0; role < TLS_ROLES; role++)
        pthread_key_create(&shared.by_role[role], library_free);
}

/* Returns NULL when out of memory, and tries again the next time. */
static SSL_CTX *own_library(enum tls_role role) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_library_keys);
    SSL_CTX *library = pthread_getspecific(shared.by_role[role]);
    if (!library && pthread_setspecific(shared.by_role[role], library = library_new(role)) != 0)
        library_free(take_pointer(library));
    return library;
}

void tls_warm_up(void) {
    library_free(library_new(TLS_LISTENER));
}

static SSL *negotiation_begin(const struct tls_context *context) {
    SSL_CTX *library = own_library(context->role);
    SSL *tls = library ? SSL_new(library) : NULL;
    struct negotiation *negotiation = tls ? malloc(sizeof *negotiation) : NULL;
    if (!negotiation || !SSL_set_ex_data(tls, shared.slot, negotiation)) {
        free(negotiation);
        SSL_free(tls);
        return NULL;
    }
    *negotiation =
        (struct negotiation){.listener = context->listener,
                             .verifies = context->authorities != NULL,
                             .own = certificate_source_get(context->own),
                             .authorities = certificate_source_bundle(context->authorities)};
    SSL_set_verify(tls,
                   context->authorities ? SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT
                                        : SSL_VERIFY_NONE,
                   NULL);
    return tls;
}

SSL *tls_accept_new(const struct tls_context *context, const char *protocol) {
    SSL *tls = negotiation_begin(context);
    if (!tls)
        return NULL;
    negotiation_of(tls)->protocol = protocol;
    if (context->listener->tls.min_version == MIN_VERSION_1_3)
        SSL_set_min_proto_version(tls, TLS1_3_VERSION);
    SSL_set_accept_state(tls);
    return tls;
}

SSL *tls_connect_new(const struct tls_context *context, const char *name) {
    SSL *tls = negotiation_begin(context);
    if (!tls)
        return NULL;
    char *kept = negotiation_of(tls)->name;
    struct ip ip;
    snprintf(kept, CERTIFICATE_NAME_SIZE, "%s", name);
    if (name[0] && ip_parse(name, &ip, NULL) < 0 && !SSL_set_tlsext_host_name(tls, kept)) {
        SSL_free(tls);
        return NULL;
    }
    SSL_set_connect_state(tls);
    return tls;
}

/* Either set of files may be NULL. */
static struct tls_context *context_new(enum tls_role role, const struct certificate_files *own,
                                       const struct certificate_files *authorities,
                                       struct certificate_source **sources) {
    struct tls_context *context = malloc(sizeof *context);
    if (!context)
        return NULL;
    *context = (struct tls_context){
        .references = 1,
        .role = role,
        .own = own ? certificate_sources_add(sources, own) : NULL,
        .authorities = authorities ? certificate_sources_add(sources, authorities) : NULL};
    if ((own && !context->own) || (authorities && !context->authorities))
        tls_context_put(take_pointer(context));
    return context;
}

struct tls_context *tls_context_for_listener(const struct listener_config *listener,
                                             struct certificate_source **sources) {
    const struct listener_tls_config *tls = &listener->tls;
    const struct certificate_files own = {USE_SERVER, tls->certificate, tls->certificate_count,
                                          tls->key, tls->key_count};
    const struct certificate_files authorities = {
        .use = USE_AUTHORITY, .paths = &tls->client_ca, .path_count = 1};
    struct tls_context *context =
        context_new(TLS_LISTENER, &own, tls->client_ca ? &authorities : NULL, sources);
    if (context)
        context->listener = listener;
    return context;
}

/* `ca`, if there is one, stands in for the pool's own. */
static struct tls_context *context_for_servers(const struct pool_tls_config *tls, const char *ca,
                                               struct certificate_source **sources) {
    const bool verifies = ca || (tls->enabled && tls->verify);
    ca = ca ?: tls->ca;
    const struct certificate_files own = {USE_CLIENT, &tls->certificate, 1, &tls->key,
                                          tls->key != NULL};
    const struct certificate_files authorities = {
        .use = USE_AUTHORITY, .paths = &ca, .path_count = ca != NULL};
    return context_new(tls->enabled ? TLS_POOL : TLS_CHECK,
                       tls->enabled && tls->certificate ? &own : NULL,
                       verifies ? &authorities : NULL, sources);
}

struct tls_context *tls_context_for_pool(const struct pool_config *pool,
                                         struct certificate_source **sources) {
    return context_for_servers(&pool->tls, NULL, sources);
}

struct tls_context *tls_context_for_check(const struct pool_config *pool,
                                          struct certificate_source **sources) {
    return context_for_servers(&pool->tls, pool->check.ca, sources);
}

bool tls_context_is_loaded(const struct tls_context *context) {
    cleanup_bundle struct certificate_bundle *bundle =
        certificate_source_bundle(context->authorities);
    return bundle || !context->authorities || context->authorities->failure;
}

struct tls_context *tls_context_get(struct tls_context *context) {
    if (context)
        context->references++;
    return context;
}

void tls_context_put(struct tls_context *context) {
    if (!context || --context->references > 0)
        return;
    certificate_source_put(context->own);
    certificate_source_put(context->authorities);
    free(context);
}
