#include "tls/certificate_name.h"

#include <ctype.h>
#include <string.h>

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

const ASN1_STRING *certificate_common_name(const X509 *certificate,
                                           const GENERAL_NAMES *alternatives) {
    for (int i = 0; i < sk_GENERAL_NAME_num(alternatives); i++) {
        const int type = sk_GENERAL_NAME_value(alternatives, i)->type;
        if (type == GEN_DNS || type == GEN_IPADD)
            return NULL;
    }
    const X509_NAME *subject = X509_get_subject_name(certificate);
    for (int i = X509_NAME_entry_count(subject) - 1; i >= 0; i--) {
        const X509_NAME_ENTRY *entry = X509_NAME_get_entry(subject, i);
        if (OBJ_obj2nid(X509_NAME_ENTRY_get_object(entry)) == NID_commonName)
            return X509_NAME_ENTRY_get_data(entry);
    }
    return NULL;
}

bool certificate_is_for(X509 *certificate, const char *name) {
    struct ip ip;
    const bool is_ip = ip_parse(name, &ip, NULL) == 0;
    if ((is_ip ? X509_check_ip_asc(certificate, name, 0)
               : X509_check_host(certificate, name, 0, 0, NULL)) == 1)
        return true;
    GENERAL_NAMES *list = X509_get_ext_d2i(certificate, NID_subject_alt_name, NULL, NULL);
    const ASN1_STRING *common_name = certificate_common_name(certificate, list);
    bool matches = common_name && pattern_matches(common_name, name, is_ip);
    for (int i = 0; i < sk_GENERAL_NAME_num(list); i++) {
        const GENERAL_NAME *entry = sk_GENERAL_NAME_value(list, i);
        matches |=
            entry->type == GEN_DNS && !is_ip && pattern_matches(entry->d.dNSName, name, false);
    }
    GENERAL_NAMES_free(list);
    return matches;
}

bool certificate_name_fold(const unsigned char *name, size_t length,
                           char folded[static CERTIFICATE_NAME_SIZE]) {
    if (length > 0 && name[length - 1] == '.')
        length--;
    if (length == 0 || length >= CERTIFICATE_NAME_SIZE)
        return false;
    for (size_t i = 0; i < length; i++) {
        if (!isgraph(name[i]))
            return false;
        folded[i] = (char)tolower(name[i]);
    }
    folded[length] = '\0';
    return true;
}
