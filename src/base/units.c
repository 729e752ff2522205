#include "base/units.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define DIGITS "0123456789"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define FRACTION_DIGITS_MAX 9
#define DURATION_MAX (3650 * DAY)
#define RATE_MAX 1000000000
#define BANDWIDTH_MAX (UINT64_C(1) << 40)

/* Formatters pick the first unit that fits, so the normal spellings come first, largest first. */
struct unit {
    const char *name;
    uint64_t size;
};

static const struct unit time_units[] = {
    {"d", DAY},          {"h", HOUR}, {"m", MINUTE},   {"s", SECOND},   {"ms", MILLISECOND},
    {"us", MICROSECOND}, {"ns", 1},   {"min", MINUTE}, {"sec", SECOND}, {0},
};

static const struct unit size_units[] = {
    {"GiB", 1 << 30}, {"GB", 1000000000},  {"MiB", 1 << 20}, {"MB", 1000000},
    {"KiB", 1 << 10}, {"kB", 1000},        {"B", 1},         {"KB", 1000},
    {"kbit", 125},    {"Gbit", 125000000}, {"Mbit", 125000}, {0},
};

static const struct unit no_unit[] = {{"", 1}, {0}};

static bool is_off(const char *text) {
    return strcasecmp(text, "off") == 0 || strcasecmp(text, "false") == 0 || strcmp(text, "0") == 0;
}

/* Reads a run of digits and moves past it. Too large a number sticks at UINT64_MAX. */
static bool read_digits(const char **text, uint64_t *number) {
    const size_t length = strspn(*text, DIGITS);
    *number = 0;
    for (size_t i = 0; i < length; i++)
        if (__builtin_mul_overflow(*number, 10, number) ||
            __builtin_add_overflow(*number, (*text)[i] - '0', number))
            *number = UINT64_MAX;
    *text += length;
    return length > 0;
}

/* Reads ".25", if it is there, as 25 over 100. */
static bool read_fraction(const char **text, uint64_t *numerator, uint64_t *denominator) {
    *numerator = 0;
    *denominator = 1;
    if (**text != '.')
        return true;
    const char *start = ++*text;
    if (!read_digits(text, numerator) || *text - start > FRACTION_DIGITS_MAX)
        return false;
    for (; start < *text; start++)
        *denominator *= 10;
    return true;
}

static const struct unit *read_unit(const char **text, const struct unit *unit) {
    *text += strspn(*text, " ");
    const size_t length = strspn(*text, LETTERS);
    while (unit->name && (strlen(unit->name) != length || memcmp(unit->name, *text, length) != 0))
        unit++;
    *text += length;
    *text += strspn(*text, " ");
    return unit->name ? unit : NULL;
}

/* Reads "1.5m" and adds it to `total`, rounding up so that a tiny amount never turns into off. */
static bool add_amount(const char **text, const struct unit *units, unsigned __int128 *total) {
    uint64_t whole, numerator, denominator;
    if (!read_digits(text, &whole) || !read_fraction(text, &numerator, &denominator))
        return false;
    const struct unit *unit = read_unit(text, units);
    if (!unit)
        return false;
    const unsigned __int128 size = unit->size;
    *total += whole * size + (numerator * size + denominator - 1) / denominator;
    return true;
}

const char *number_parse(const char *text, uint64_t *number) {
    if (!read_digits(&text, number) || *text != '\0')
        return "expected a whole number in decimal digits";
    return *number == UINT64_MAX ? "the number is too large" : NULL;
}

const char *duration_parse(const char *text, nanos *duration) {
    *duration = 0;
    if (is_off(text))
        return NULL;
    if (text[0] != '\0' && text[strspn(text, DIGITS ".")] == '\0')
        return "a duration needs a unit, as in 250ms, 5s, 1.5m or 1h30m";

    unsigned __int128 total = 0;
    do {
        if (!add_amount(&text, time_units, &total))
            return "expected a duration such as 250ms, 5s, 1.5m, 1h30m or 2d, or off";
        if (total > DURATION_MAX)
            return "a duration is at most ten years (3650d); off means no limit";
    } while (*text != '\0');
    *duration = (nanos)total;
    return NULL;
}

const char *duration_format(nanos duration, char text[static UNIT_TEXT_MAX]) {
    uint64_t left = (uint64_t)MAX(duration, 0);
    int length = 0;
    strcpy(text, "off");
    for (const struct unit *unit = time_units; left > 0; left %= unit++->size)
        if (left >= unit->size)
            length += snprintf(text + length, (size_t)(UNIT_TEXT_MAX - length), "%" PRIu64 "%s",
                               left / unit->size, unit->name);
    return text;
}

static bool per_second_parse(const char *text, const struct unit *units, uint64_t limit,
                             uint64_t *amount) {
    unsigned __int128 total = 0;
    const bool valid = is_off(text) || (add_amount(&text, units, &total) &&
                                        strcmp(text, "/s") == 0 && total <= limit);
    *amount = valid ? (uint64_t)total : 0;
    return valid;
}

static const char *per_second_format(uint64_t amount, const struct unit *unit, char *text) {
    if (amount == 0)
        return strcpy(text, "off");
    while (amount % unit->size != 0)
        unit++;
    snprintf(text, UNIT_TEXT_MAX, "%" PRIu64 "%s/s", amount / unit->size, unit->name);
    return text;
}

const char *rate_parse(const char *text, uint64_t *per_second) {
    if (!per_second_parse(text, no_unit, RATE_MAX, per_second) || strchr(text, '.'))
        return "expected a whole number per second such as 500/s (at most 1000000000/s), or off";
    return NULL;
}

const char *rate_format(uint64_t per_second, char text[static UNIT_TEXT_MAX]) {
    return per_second_format(per_second, no_unit, text);
}

const char *bandwidth_parse(const char *text, uint64_t *bytes_per_second) {
    if (!per_second_parse(text, size_units, BANDWIDTH_MAX, bytes_per_second))
        return "expected a speed such as 10MiB/s (in B, kB, MB, GB, KiB, MiB, GiB, kbit, Mbit or "
               "Gbit; at most 1024GiB/s), or off";
    return NULL;
}

const char *bandwidth_format(uint64_t bytes_per_second, char text[static UNIT_TEXT_MAX]) {
    return per_second_format(bytes_per_second, size_units, text);
}
