/* What every fuzz target defines, and how it reports a broken rule. */
#pragma once

#undef NDEBUG
#include <assert.h>

#include "base/util.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
