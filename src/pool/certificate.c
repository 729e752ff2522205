#include "pool/certificate.h"

#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include "base/address.h"

/* Unlike OpenSSL's, this wildcard also works with underscores, and a final dot is ignored. */
static bool pattern_matches(const ASN1_STRING *string, const char *name, bool is_ip) {
    const char *pattern = (const char *)ASN1_STRING_get0_data(string);
    size_t length = (size_t)ASN1_STRING_length(string);
    if (length > 0 && pattern[length - 1] == '.')
        length--;
    const bool is_wildcard =
        length > 2 && memcmp(pattern, "*.", 2) == 0 && memchr(pattern + 2, '.', length - 2);
    if (is_wildcard && !is_ip) {
        name = strchrnul(name, '.');
        pattern++;
        length--;
    }
    return strlen(name) == length && strncasecmp(pattern, name, length) == 0;
}

static bool last_common_name_matches(const X509 *certificate, const char *name, bool is_ip) {
    const X509_NAME *subject = X509_get_subject_name(certificate);
    for (int i = X509_NAME_entry_count(subject) - 1; i >= 0; i--) {
        const X509_NAME_ENTRY *entry = X509_NAME_get_entry(subject, i);
        if (OBJ_obj2nid(X509_NAME_ENTRY_get_object(entry)) == NID_commonName)
            return pattern_matches(X509_NAME_ENTRY_get_data(entry), name, is_ip);
    }
    return false;
}

/* The common name counts only in a certificate that lists no host and no address. */
static bool is_issued_for(X509 *certificate, const char *name, bool is_ip) {
    if ((is_ip ? X509_check_ip_asc(certificate, name, 0)
               : X509_check_host(certificate, name, 0, 0, NULL)) == 1)
        return true;
    GENERAL_NAMES *list = X509_get_ext_d2i(certificate, NID_subject_alt_name, NULL, NULL);
    bool lists_any = false, matches = false;
    for (int i = 0; i < sk_GENERAL_NAME_num(list); i++) {
        const GENERAL_NAME *entry = sk_GENERAL_NAME_value(list, i);
        lists_any |= entry->type == GEN_DNS || entry->type == GEN_IPADD;
        matches |=
            entry->type == GEN_DNS && !is_ip && pattern_matches(entry->d.dNSName, name, false);
    }
    GENERAL_NAMES_free(list);
    return lists_any ? matches : last_common_name_matches(certificate, name, is_ip);
}

int certificate_verify(const SSL *tls, const char *name, struct buffer *errors) {
    X509 *certificate = SSL_get0_peer_certificate(tls);
    if (!certificate)
        return invalid(errors, "the server has no certificate");
    const long result = SSL_get_verify_result(tls);
    if (result != X509_V_OK)
        return invalid(errors, "%s", X509_verify_cert_error_string(result));
    struct ip ip;
    const bool is_ip = ip_parse(name, &ip, NULL) == 0;
    if (name[0] && !is_issued_for(certificate, name, is_ip))
        return invalid(errors, "name mismatch: the certificate is not for %s", name);
    return 0;
}
