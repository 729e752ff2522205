#include <criterion/criterion.h>

#include "wire/dns_reply.h"

/* The question is for "db", which POINTER leads to. */
#define RESPONSE(flags, answers, type)                                                             \
    "\0\0" flags "\0\1\0" answers "\0\0\0\0"                                                       \
    "\2db\0\0" type "\0\1"
#define RECURSIVE "\x81\x80"
#define POINTER "\xc0\x0c"
#define RECORD(owner, type, ttl, length) owner "\0" type "\0\1\0\0\0" ttl "\0" length
#define A "\1"
#define CNAME "\5"
#define SRV "\41"

#define parse(text) dns_reply_parse((const uint8_t *)(text), sizeof(text) - 1)

/* clang-format off */
static const char aliased[] = RESPONSE(RECURSIVE, "\4", A)
    RECORD(POINTER, CNAME, "\7", "\3") "\1x\0"
    RECORD("\1X\0", A, "\11", "\4") "\177\0\0\2"
    RECORD("\1x\0", A, "\11", "\4") "\177\0\0\2"
    RECORD("\1y\0", A, "\1", "\4") "\177\0\0\3";

static const char services[] = RESPONSE(RECURSIVE, "\2", SRV)
    RECORD(POINTER, SRV, "\1", "\13") "\0\1\0\2\0\3" "\3a\nb\0"
    RECORD(POINTER, SRV, "\1", "\11") "\0\1\0\2\0\3" "\1X\0";
/* clang-format on */

Test(dns_reply, follows_a_cname_and_takes_no_other_names_records) {
    struct dns_reply reply = parse(aliased);
    cr_assert(reply.error == 0 && reply.ttl == 7 * SECOND);
    cr_assert_eq(reply.records.length, sizeof(struct dns_record));
    cr_assert_eq(((struct dns_record *)reply.records.data)->ip.bytes[15], 2);
    dns_reply_free(&reply);
}

Test(dns_reply, leaves_out_a_target_that_is_no_host_name) {
    struct dns_reply reply = parse(services);
    const struct dns_record wanted = {.name = "x", .priority = 1, .weight = 2, .port = 3};
    cr_assert_eq(reply.records.length, sizeof wanted);
    cr_assert_arr_eq(reply.records.data, &wanted, sizeof wanted);
    dns_reply_free(&reply);
}

Test(dns_reply, tells_denials_from_failures) {
    cr_assert_eq(parse(RESPONSE("\x81\x83", "\0", A)).error, -ENOENT);
    cr_assert_eq(parse(RESPONSE(RECURSIVE, "\0", A)).error, -ENODATA);
    cr_assert_eq(parse(RESPONSE("\x81\x82", "\0", A)).error, -EREMOTEIO);
    cr_assert_eq(parse(RESPONSE("\x81\0", "\0", A)).error, -EREMOTEIO, "a referral");
}

Test(dns_reply, a_cut_message_is_a_failure) {
    for (int length = 0; length < (int)sizeof aliased - 1; length++)
        cr_assert_eq(dns_reply_parse((const uint8_t *)aliased, length).error, -EBADMSG);
}
