/* Name resolution of a test's own, in place of the machine's. See also no_resolver.c. */
#pragma once

#include "base/util.h"

/* With root, programs started from now on see a resolv.conf that points to loopback. */
void dns_hide_resolver(void);

/* Enters new network and mount namespaces, as netns_create() does. Programs started from then on
 * have an empty hosts file and this resolv.conf. */
void dns_start_private(const char *resolv_conf);

/* The same, with a DNS server that never answers. They give up after this many seconds. */
void dns_start_silent(int timeout_seconds);

void dns_set_hosts(const char *hosts);
void dns_set_resolv_conf(const char *resolv_conf);

/* Whether the silent server has had a query. */
bool dns_was_asked(void);
