/* What a DNS response says about the name and type that were asked for. */
#pragma once

#include <arpa/nameser.h>

#include "base/clock.h"
#include "base/endpoint.h"

/* An A, AAAA or SRV record. Unused bytes are zero, so records compare with memcmp(). */
struct dns_record {
    char name[HOST_MAX + 1]; /* SRV: the target, or "" for no service. Glue: its owner. Else "". */
    struct ip ip;
    uint16_t port;
    uint16_t priority;
    uint16_t weight;
};

struct dns_reply {
    int error;             /* 0, -ENOENT for NXDOMAIN, -ENODATA, or another for a failure */
    const char *reason;    /* the error in words; a constant */
    struct buffer records; /* sorted, without repeats */
    struct buffer glue;    /* the addresses that came with SRV records, likewise */
    nanos ttl;             /* the shortest of all these, and of the CNAMEs that led to them */
};

#define dns_records_for_each(record, records)                                                      \
    for (const struct dns_record *(record) = (const struct dns_record *)(records)->data;           \
         (record) && (const char *)(record) < (records)->data + (records)->length; (record)++)

/* Whether the error says that there is no such record, as opposed to a failure to find out. */
static inline bool dns_is_negative(int error) {
    return error == -ENOENT || error == -ENODATA;
}

/* Servers rotate their answers; sorted, the same set always looks the same. */
void dns_records_sort(struct buffer *records);

/* Names in the records are in lower case, and have only the characters of a host name. */
struct dns_reply dns_reply_parse(const uint8_t *message, int length);
void dns_reply_free(struct dns_reply *reply);
