/* The normal form of a host name that a client sent, in which routes are looked up. */
#pragma once

#include "base/endpoint.h"
#include "wire/wire.h"

/*
 * Copies it in lower case and without a final dot. One that is empty, too long or not printable
 * ASCII is WIRE_INVALID, and leaves `name` as it was.
 */
enum wire_result wire_copy_host(const uint8_t *raw, size_t length, char name[static HOST_MAX + 1]);
