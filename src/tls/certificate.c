#include "tls/certificate.h"

#include <openssl/x509v3.h>
#include <string.h>
#include <time.h>

#include "tls/certificate_name.h"

/* What OpenSSL's security level 2 asks of keys and signatures. */
#define SECURITY_BITS 112

#define CHAIN_MAX 16
#define SUBJECT_MAX 256
#define TIME_TEXT_MAX 32

static const struct {
    const char *name;
    const char *algorithm;
} key_types[] = {
    [KEY_ECDSA] = {"ecdsa", "EC"},          [KEY_RSA] = {"rsa", "RSA"},
    [KEY_RSA_PSS] = {"rsa-pss", "RSA-PSS"}, [KEY_ED25519] = {"ed25519", "ED25519"},
    [KEY_ED448] = {"ed448", "ED448"},
};

/* The leaf, and then each one's issuer. The file owns them. */
struct chain {
    X509 *links[CHAIN_MAX];
    size_t length;
};

void key_decoder_free(struct key_decoder *decoder) {
    OSSL_DECODER_CTX_free(take_pointer(decoder->context));
}

static EVP_PKEY *decode_key(struct key_decoder *decoder, const void *der, size_t length) {
    if (!decoder->context)
        decoder->context = OSSL_DECODER_CTX_new_for_pkey(&decoder->key, "DER", NULL, NULL,
                                                         EVP_PKEY_KEYPAIR, NULL, NULL);
    if (decoder->context && length > 0)
        OSSL_DECODER_from_data(decoder->context, &(const uint8_t *){der}, &length);
    return take_pointer(decoder->key);
}

static void free_key(EVP_PKEY **key) {
    EVP_PKEY_free(*key);
}

/* KEY_TYPES for one that TLS 1.3 cannot sign with. */
static enum key_type type_of(const EVP_PKEY *key) {
    enum key_type type = 0;
    while (type < KEY_TYPES && !EVP_PKEY_is_a(key, key_types[type].algorithm))
        type++;
    char name[64] = "";
    if (type != KEY_ECDSA)
        return type;
    EVP_PKEY_get_group_name(key, name, sizeof name, NULL);
    const int curve = OBJ_sn2nid(name);
    return curve == NID_X9_62_prime256v1 || curve == NID_secp384r1 || curve == NID_secp521r1
               ? KEY_ECDSA
               : KEY_TYPES;
}

static const char *name_text(const X509_NAME *name, char text[static SUBJECT_MAX]) {
    const char *line = X509_NAME_oneline(name, text, SUBJECT_MAX) ?: ""; /* which escapes it */
    return line + (line[0] == '/');
}

/* The key's identifier settles it where there is one. A P-384 signature takes a millisecond. */
static bool is_issued_by(X509 *subject, X509 *issuer) {
    return X509_check_issued(issuer, subject) == X509_V_OK &&
           ((X509_get0_authority_key_id(subject) && X509_get0_subject_key_id(issuer)) ||
            X509_verify(subject, X509_get0_pubkey(issuer)) == 1);
}

static bool chain_has(const struct chain *chain, const X509 *certificate) {
    for (size_t i = 0; i < chain->length; i++)
        if (X509_cmp(chain->links[i], certificate) == 0)
            return true;
    return false;
}

/* Whatever order the file has. A cross-signed certificate may have two issuers. */
static void add_issuers(struct chain *chain, const STACK_OF(X509) * all) {
    for (size_t link = 0; link < chain->length; link++) {
        for (int i = 0; i < sk_X509_num(all) && chain->length < CHAIN_MAX; i++) {
            X509 *candidate = sk_X509_value(all, i);
            if (!chain_has(chain, candidate) && is_issued_by(chain->links[link], candidate))
                chain->links[chain->length++] = candidate;
        }
    }
}

static int build_chain(const struct certificate_pair *pair, const EVP_PKEY *key,
                       struct chain *chain, struct buffer *errors) {
    const STACK_OF(X509) *all = pair->file->certificates;
    char subject[SUBJECT_MAX], issuer[SUBJECT_MAX];
    if (sk_X509_num(all) > CHAIN_MAX)
        return invalid(errors, "%s has %d certificates, and a chain may have %d", pair->path,
                       sk_X509_num(all), CHAIN_MAX);
    for (int i = 0; i < sk_X509_num(all) && chain->length == 0; i++)
        if (X509_check_private_key(sk_X509_value(all, i), key) == 1)
            chain->links[chain->length++] = sk_X509_value(all, i);
    if (chain->length == 0)
        return invalid(errors, "the key in %s does not match the certificate in %s", pair->key_path,
                       pair->path);
    add_issuers(chain, all);
    for (int i = 0; i < sk_X509_num(all); i++)
        if (!chain_has(chain, sk_X509_value(all, i)))
            return invalid(
                errors, "the chain in %s is broken: \"%s\" is no part of it; it leads to \"%s\"",
                pair->path, name_text(X509_get_subject_name(sk_X509_value(all, i)), subject),
                name_text(X509_get_issuer_name(chain->links[chain->length - 1]), issuer));
    return 0;
}

static bool is_self_signed(X509 *certificate) {
    return X509_get_extension_flags(certificate) & EXFLAG_SS;
}

static int check_strength(const struct chain *chain, const char *path, struct buffer *errors) {
    char subject[SUBJECT_MAX];
    for (size_t i = 0; i < chain->length; i++) {
        X509 *link = chain->links[i];
        const EVP_PKEY *key = X509_get0_pubkey(link);
        int signature_bits = 0;
        X509_get_signature_info(link, NULL, NULL, &signature_bits, NULL);
        if (EVP_PKEY_get_security_bits(key) < SECURITY_BITS)
            return invalid(errors, "%s: the %d-bit key of \"%s\" is too weak", path,
                           EVP_PKEY_get_bits(key), name_text(X509_get_subject_name(link), subject));
        if (signature_bits < SECURITY_BITS && !is_self_signed(link))
            return invalid(errors, "%s: the signature on \"%s\" is too weak (%s)", path,
                           name_text(X509_get_subject_name(link), subject),
                           OBJ_nid2ln(X509_get_signature_nid(link)));
    }
    return 0;
}

uint64_t certificate_seconds(const ASN1_TIME *time) {
    struct tm parts;
    return ASN1_TIME_to_tm(time, &parts) ? (uint64_t)MAX(timegm(&parts), 0) : 0;
}

/* A root's dates do not count, since peers go by their own copy of it. */
static void write_chain(const struct chain *chain, struct state_writer *writer) {
    uint64_t not_before = 0, not_after = UINT64_MAX;
    for (size_t i = 0; i < chain->length; i++) {
        X509 *link = chain->links[i];
        uint8_t *der = NULL;
        const int length = i2d_X509_AUX(link, &der);
        writer->out.failed |= length <= 0;
        state_put_bytes(writer, CERTIFICATE_DER, der, (size_t)MAX(length, 0));
        OPENSSL_free(der);
        if (i > 0 && is_self_signed(link))
            continue;
        not_before = MAX(not_before, certificate_seconds(X509_get0_notBefore(link)));
        not_after = MIN(not_after, certificate_seconds(X509_get0_notAfter(link)));
    }
    state_put_number(writer, CERTIFICATE_NOT_BEFORE, not_before);
    state_put_number(writer, CERTIFICATE_NOT_AFTER, not_after);
}

static void write_name(const ASN1_STRING *string, struct state_writer *writer) {
    char name[CERTIFICATE_NAME_SIZE];
    if (certificate_name_fold(ASN1_STRING_get0_data(string), (size_t)ASN1_STRING_length(string),
                              name))
        state_put_text(writer, CERTIFICATE_NAME, name);
}

static void write_names(const X509 *leaf, struct state_writer *writer) {
    GENERAL_NAMES *list = X509_get_ext_d2i(leaf, NID_subject_alt_name, NULL, NULL);
    for (int i = 0; i < sk_GENERAL_NAME_num(list); i++)
        if (sk_GENERAL_NAME_value(list, i)->type == GEN_DNS)
            write_name(sk_GENERAL_NAME_value(list, i)->d.dNSName, writer);
    const ASN1_STRING *common_name = certificate_common_name(leaf, list);
    if (common_name)
        write_name(common_name, writer);
    GENERAL_NAMES_free(list);
}

static int explain_missing_key(const struct certificate_pair *pair, struct buffer *errors) {
    if (pair->key_file->has_encrypted_key)
        return invalid(errors, "the key in %s is encrypted; decrypt it with openssl pkey",
                       pair->key_path);
    if (pair->key_file->key.length > 0)
        return invalid(errors, "the key in %s is damaged or of an unknown kind", pair->key_path);
    return invalid(errors, "no private key was found in %s%s", pair->key_path,
                   pair->key_file == pair->file ? ", or beside it as .key" : "");
}

int certificate_write(const struct certificate_pair *pair, struct key_decoder *decoder,
                      struct state_writer *writer, struct buffer *errors) {
    const struct buffer *der = &pair->key_file->key;
    if (sk_X509_num(pair->file->certificates) <= 0)
        return invalid(errors, "no certificate was found in %s", pair->path);
    cleanup(free_key) EVP_PKEY *key = decode_key(decoder, der->data, der->length);
    if (!key)
        return explain_missing_key(pair, errors);
    struct chain chain = {0};
    const int result =
        build_chain(pair, key, &chain, errors) ?: check_strength(&chain, pair->path, errors);
    if (result < 0)
        return result;
    const enum key_type type = type_of(key);
    if (type == KEY_TYPES)
        return invalid(errors, "the key in %s is not RSA, P-256, P-384, P-521, Ed25519 or Ed448",
                       pair->key_path);
    X509 *leaf = chain.links[0];
    state_put_text(writer, CERTIFICATE_PATH, pair->path);
    state_put_number(writer, CERTIFICATE_KEY_TYPE, type);
    state_put_number(writer, CERTIFICATE_USES,
                     (X509_check_purpose(leaf, X509_PURPOSE_SSL_SERVER, 0) == 1) << USE_SERVER |
                         (X509_check_purpose(leaf, X509_PURPOSE_SSL_CLIENT, 0) == 1) << USE_CLIENT);
    write_names(leaf, writer);
    write_chain(&chain, writer);
    state_put_bytes(writer, CERTIFICATE_KEY, der->data, der->length);
    return 0;
}

void certificate_write_authority(X509 *authority, struct state_writer *writer) {
    write_chain(&(struct chain){{authority}, 1}, writer);
}

void parsed_certificate_free(struct parsed_certificate *parsed) {
    X509_free(parsed->leaf);
    sk_X509_pop_free(parsed->issuers, X509_free);
    EVP_PKEY_free(parsed->key);
    *parsed = (struct parsed_certificate){0};
}

int certificate_parse(struct state_record certificate, struct parsed_certificate *parsed) {
    cleanup(key_decoder_free) struct key_decoder decoder = {0};
    const struct state_record key = state_find(certificate, CERTIFICATE_KEY);
    *parsed = (struct parsed_certificate){
        .issuers = sk_X509_new_null(),
        .key = key.data ? decode_key(&decoder, key.data, key.length) : NULL};
    bool ok = parsed->issuers && (parsed->key || !key.data);
    state_for_each (der, certificate, CERTIFICATE_DER) {
        X509 *link =
            d2i_X509_AUX(NULL, &(const uint8_t *){(const void *)der.data}, (long)der.length);
        ok = ok && link && sk_X509_push(parsed->issuers, link);
        if (!ok)
            X509_free(link);
    }
    if (ok && (parsed->leaf = sk_X509_shift(parsed->issuers)))
        return 0;
    parsed_certificate_free(parsed);
    return -ENOMEM;
}

static uint64_t number_of(struct state_record certificate, enum certificate_field field) {
    return state_number(state_find(certificate, field));
}

const char *certificate_path(struct state_record certificate) {
    return state_text(state_find(certificate, CERTIFICATE_PATH)) ?: "";
}

enum key_type certificate_key_type(struct state_record certificate) {
    return (enum key_type)MIN(number_of(certificate, CERTIFICATE_KEY_TYPE), KEY_TYPES - 1);
}

const char *key_type_name(enum key_type type) {
    return key_types[type].name;
}

time_t certificate_expiry(struct state_record certificate) {
    return (time_t)number_of(certificate, CERTIFICATE_NOT_AFTER);
}

static const char *time_text(time_t time, char text[static TIME_TEXT_MAX]) {
    struct tm parts = {0};
    gmtime_r(&time, &parts);
    return strftime(text, TIME_TEXT_MAX, "%F %T UTC", &parts) ? text : "";
}

int certificate_judge(struct state_record certificate, enum certificate_use use,
                      struct buffer *errors) {
    const char *path = certificate_path(certificate);
    const time_t now = time(NULL), expiry = certificate_expiry(certificate);
    const time_t start = (time_t)number_of(certificate, CERTIFICATE_NOT_BEFORE);
    char text[TIME_TEXT_MAX];
    if (expiry < now)
        return invalid(errors, "a certificate in %s expired on %s", path, time_text(expiry, text));
    if (start > now)
        return buffer_fail(errors, -EAGAIN, "a certificate in %s is not valid until %s", path,
                           time_text(start, text));
    if (use != USE_AUTHORITY && !(number_of(certificate, CERTIFICATE_USES) & 1U << use))
        return invalid(errors,
                       "the certificate in %s has the wrong purpose: it is not for a TLS %s", path,
                       use == USE_SERVER ? "server" : "client");
    return 0;
}
