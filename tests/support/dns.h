/* A DNS server that never answers, for the C library's own resolver. */
#pragma once

#include "base/util.h"

/* Enters new network and mount namespaces, as netns_create() does. Programs started from then on
 * look in a private hosts file, then ask that server and give up after this many seconds. */
void dns_start_silent(int timeout_seconds);

void dns_set_hosts(const char *hosts);

/* Whether the server has had a query. */
bool dns_was_asked(void);
