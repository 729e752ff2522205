/* Matches a server's reply against what a health check expects. A pure function. */
#pragma once

#include "config/config.h"
#include "pool/server.h"

/* A check reads no more than this. */
#define REPLY_MAX (256 * KIB)

enum reply_verdict {
    REPLY_INCOMPLETE,
    REPLY_GOOD,
    REPLY_BAD,
};

/*
 * `at_end` says that no more will come. Unless the reply is incomplete, `cause` explains the
 * result. It is safe to log: it leaves out any echo of the request, which may hold a password.
 */
enum reply_verdict reply_judge(const struct check_config *check, const struct buffer *reply,
                               bool at_end, char cause[static CAUSE_MAX]);
