/* Judges what a server has answered to a health check. A pure function. */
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

/* `is_over` says that no more will come. With a verdict, `cause` gives the reason for it. */
enum reply_verdict reply_judge(const struct check_config *check, const struct buffer *reply,
                               bool is_over, char cause[static CAUSE_MAX]);
