#include "base/human.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/util.h"

static printf_like(1, 2) struct human human_printf(const char *format, ...) {
    struct human human;
    va_list values;
    va_start(values, format);
    vsnprintf(human.text, sizeof human.text, format, values);
    va_end(values);
    return human;
}

/* Two or three digits, in the first unit that allows it. `units` ends with NULL. */
static struct human scaled(double value, double step, const char *const *units) {
    for (; value >= 999.5 && units[1]; units++)
        value /= step;
    return human_printf("%.*f%s", value < 9.95, value, *units);
}

struct human human_bytes(double bytes) {
    static const char *const units[] = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB", NULL};
    return bytes < 999.5 ? human_printf("%ldB", (long)(bytes + 0.5))
                         : scaled(bytes / 1024, 1024, units);
}

struct human human_count(double count) {
    static const char *const units[] = {"k", "M", "G", "T", "P", "E", NULL};
    return count < 99999.5 ? human_printf("%ld", (long)(count + 0.5))
                           : scaled(count / 1000, 1000, units);
}

struct human human_rate(double per_second) {
    return per_second > 0 && per_second < 0.95 ? human_printf("%.1f", MAX(per_second, 0.1))
                                               : human_count(per_second);
}

struct human human_seconds(double seconds) {
    static const char *const units[] = {"us", "ms", "s", NULL};
    if (seconds < 1e-6)
        return human_printf("0s");
    if (seconds < 59.5)
        return scaled(seconds * 1e6, 1000, units);

    const long whole = (long)(MIN(seconds, 1e12) + 0.5);
    const long minutes = whole / 60, hours = minutes / 60, days = hours / 24;
    if (hours == 0)
        return human_printf("%ldm%02lds", minutes, whole % 60);
    if (days == 0)
        return human_printf("%ldh%02ldm", hours, minutes % 60);
    return days < 100 ? human_printf("%ldd%02ldh", days, hours % 24) : human_printf("%ldd", days);
}
