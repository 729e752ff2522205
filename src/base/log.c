#include "base/log.h"

const char *const log_level_names[] = {"error", "warning", "info", "debug", NULL};
