#include "wire/dns_reply.h"

#include <ctype.h>
#include <string.h>

#define SRV_TARGET_OFFSET 6

static int compare_records(const void *a, const void *b) {
    return memcmp(a, b, sizeof(struct dns_record));
}

void dns_records_sort(struct buffer *records) {
    struct dns_record *items = (struct dns_record *)records->data;
    const size_t count = records->length / sizeof items[0];
    if (count == 0)
        return;
    qsort(items, count, sizeof items[0], compare_records);
    size_t kept = 1;
    for (size_t i = 1; i < count; i++)
        if (compare_records(&items[kept - 1], &items[i]) != 0)
            items[kept++] = items[i];
    records->length = kept * sizeof items[0];
}

/* A label may hold any byte, and these names go on into logs, Host headers and SNI. */
static bool copy_host_name(const char *name, struct dns_record *record) {
    if (strcmp(name, ".") == 0)
        return true;
    for (size_t i = 0; name[i]; i++) {
        if (i == HOST_MAX || !(isalnum((unsigned char)name[i]) || strchr("-_.", name[i])))
            return false;
        record->name[i] = (char)tolower((unsigned char)name[i]);
    }
    return true;
}

static bool read_name(const ns_msg *message, const uint8_t *at, char name[static NS_MAXDNAME]) {
    return ns_name_uncompress(ns_msg_base(*message), ns_msg_end(*message), at, name, NS_MAXDNAME) >
           0;
}

static bool read_address(const ns_rr *rr, struct dns_record *record) {
    if (rr->type == ns_t_a && rr->rdlength == NS_INADDRSZ)
        record->ip = ip_from_v4(rr->rdata);
    else if (rr->type == ns_t_aaaa && rr->rdlength == NS_IN6ADDRSZ)
        memcpy(record->ip.bytes, rr->rdata, NS_IN6ADDRSZ);
    else
        return false;
    return true;
}

static bool read_service(const ns_msg *message, const ns_rr *rr, struct dns_record *record) {
    char target[NS_MAXDNAME];
    if (rr->type != ns_t_srv || rr->rdlength <= SRV_TARGET_OFFSET ||
        !read_name(message, rr->rdata + SRV_TARGET_OFFSET, target))
        return false;
    record->priority = ns_get16(rr->rdata);
    record->weight = ns_get16(rr->rdata + 2);
    record->port = ns_get16(rr->rdata + 4);
    return copy_host_name(target, record) && (record->port != 0 || record->name[0] == '\0');
}

/* RFC 2181, section 8: a TTL with its top bit set counts as zero. */
static void lower_ttl(struct dns_reply *reply, const ns_rr *rr) {
    reply->ttl = MIN(reply->ttl, rr->ttl > INT32_MAX ? 0 : rr->ttl * SECOND);
}

/* Follows CNAMEs from the question's name. A record that cannot be used spoils no other. */
static int read_answers(ns_msg *message, ns_rr *question, struct dns_reply *reply) {
    int if_none = -ENODATA;
    for (int i = 0; i < ns_msg_count(*message, ns_s_an); i++) {
        ns_rr rr;
        if (ns_parserr(message, ns_s_an, i, &rr) < 0)
            return -EBADMSG;
        if (rr.rr_class != ns_c_in || strcasecmp(rr.name, question->name) != 0)
            continue;
        lower_ttl(reply, &rr);
        if (rr.type == ns_t_cname && !read_name(message, rr.rdata, question->name))
            return -EBADMSG;
        if (rr.type != question->type)
            continue;
        struct dns_record record = {0};
        if (read_address(&rr, &record) || read_service(message, &rr, &record))
            buffer_append(&reply->records, &record, sizeof record);
        else
            if_none = -EBADMSG;
    }
    dns_records_sort(&reply->records);
    return reply->records.failed ? -ENOMEM : reply->records.length > 0 ? 0 : if_none;
}

static int read_glue(ns_msg *message, struct dns_reply *reply) {
    ns_rr rr;
    for (int i = 0; ns_parserr(message, ns_s_ar, i, &rr) == 0; i++) {
        struct dns_record record = {0};
        if (rr.rr_class == ns_c_in && read_address(&rr, &record) &&
            copy_host_name(rr.name, &record)) {
            buffer_append(&reply->glue, &record, sizeof record);
            lower_ttl(reply, &rr);
        }
    }
    dns_records_sort(&reply->glue);
    return reply->glue.failed ? -ENOMEM : 0;
}

static int read_message(const uint8_t *bytes, int length, struct dns_reply *reply) {
    ns_msg message;
    ns_rr question;
    if (ns_initparse(bytes, length, &message) < 0 ||
        ns_parserr(&message, ns_s_qd, 0, &question) < 0)
        return -EBADMSG;
    const int code = ns_msg_getflag(message, ns_f_rcode);
    if (code != ns_r_noerror)
        return code == ns_r_nxdomain ? -ENOENT : -EREMOTEIO;
    /* A referral from a server that does not recurse says nothing about the name. */
    if (ns_msg_count(message, ns_s_an) == 0 && !ns_msg_getflag(message, ns_f_aa) &&
        !ns_msg_getflag(message, ns_f_ra))
        return -EREMOTEIO;
    const int result = read_answers(&message, &question, reply);
    return result == 0 && question.type == ns_t_srv ? read_glue(&message, reply) : result;
}

struct dns_reply dns_reply_parse(const uint8_t *message, int length) {
    struct dns_reply reply = {.ttl = INT32_MAX * SECOND};
    reply.error = read_message(message, length, &reply);
    reply.reason = reply.error == -ENOENT      ? "no such name"
                   : reply.error == -ENODATA   ? "the name has no such record"
                   : reply.error == -EREMOTEIO ? "the DNS server failed or refused"
                   : reply.error == -ENOMEM    ? "out of memory"
                                               : "the DNS reply is malformed";
    return reply;
}

void dns_reply_free(struct dns_reply *reply) {
    buffer_free(&reply->records);
    buffer_free(&reply->glue);
}
