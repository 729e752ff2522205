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

/* Reads a run of digits and returns its length. Too large a number sticks at UINT64_MAX. */
static size_t read_digits(const char **text, uint64_t *number) {
    const size_t length = strspn(*text, DIGITS);
    *number = 0;
    for (size_t i = 0; i < length; i++)
        if (__builtin_mul_overflow(*number, 10, number) ||
            __builtin_add_overflow(*number, (*text)[i] - '0', number))
            *number = UINT64_MAX;
    *text += length;
    return length;
}

/* Reads "1.5m" and adds it to `total`, rounding up so that a tiny amount never turns into off. */
static int add_amount(const char **text, const struct unit *unit, unsigned __int128 *total) {
    uint64_t whole, numerator = 0, denominator = 1;
    if (read_digits(text, &whole) == 0)
        return -EINVAL;
    if (**text == '.') {
        ++*text;
        size_t digits = read_digits(text, &numerator);
        if (digits == 0 || digits > FRACTION_DIGITS_MAX)
            return -EINVAL;
        while (digits-- > 0)
            denominator *= 10;
    }

    *text += strspn(*text, " ");
    const size_t length = strspn(*text, LETTERS);
    while (unit->name && (strlen(unit->name) != length || memcmp(unit->name, *text, length) != 0))
        unit++;
    if (!unit->name)
        return -EINVAL;
    *text += length + strspn(*text + length, " ");
    const unsigned __int128 size = unit->size;
    *total += whole * size + (numerator * size + denominator - 1) / denominator;
    return 0;
}

int number_parse(const char *text, uint64_t *number, struct buffer *errors) {
    if (read_digits(&text, number) == 0 || *text != '\0')
        return invalid(errors, "expected a whole number in decimal digits");
    return *number == UINT64_MAX ? invalid(errors, "the number is too large") : 0;
}

int duration_parse(const char *text, nanos *duration, struct buffer *errors) {
    *duration = 0;
    if (is_off(text))
        return 0;
    if (text[0] != '\0' && text[strspn(text, DIGITS ".")] == '\0')
        return invalid(errors, "a duration needs a unit; write %.20ss, %.20sms, %.20sm or %.20sh",
                       text, text, text, text);

    unsigned __int128 total = 0;
    do {
        if (add_amount(&text, time_units, &total) < 0)
            return invalid(errors,
                           "expected a duration such as 250ms, 5s, 1.5m, 1h30m or 2d, or off");
        if (total > DURATION_MAX)
            return invalid(errors, "a duration is at most ten years (3650d); off means no limit");
    } while (*text != '\0');
    *duration = (nanos)total;
    return 0;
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

static int per_second_parse(const char *text, const struct unit *units, uint64_t limit,
                            uint64_t *amount) {
    unsigned __int128 total = 0;
    const bool valid = is_off(text) || (add_amount(&text, units, &total) == 0 &&
                                        strcmp(text, "/s") == 0 && total <= limit);
    *amount = valid ? (uint64_t)total : 0;
    return valid ? 0 : -EINVAL;
}

static const char *per_second_format(uint64_t amount, const struct unit *unit, char *text) {
    if (amount == 0)
        return strcpy(text, "off");
    while (amount % unit->size != 0)
        unit++;
    snprintf(text, UNIT_TEXT_MAX, "%" PRIu64 "%s/s", amount / unit->size, unit->name);
    return text;
}

int rate_parse(const char *text, uint64_t *per_second, struct buffer *errors) {
    if (per_second_parse(text, no_unit, RATE_MAX, per_second) < 0 || strchr(text, '.'))
        return invalid(
            errors,
            "expected a whole number per second such as 500/s (at most 1000000000/s), or off");
    return 0;
}

const char *rate_format(uint64_t per_second, char text[static UNIT_TEXT_MAX]) {
    return per_second_format(per_second, no_unit, text);
}

int bandwidth_parse(const char *text, uint64_t *bytes_per_second, struct buffer *errors) {
    if (per_second_parse(text, size_units, BANDWIDTH_MAX, bytes_per_second) < 0)
        return invalid(
            errors,
            "expected a speed such as 10MiB/s (in B, kB, MB, GB, KiB, MiB, GiB, kbit, Mbit or "
            "Gbit; at most 1024GiB/s), or off");
    return 0;
}

const char *bandwidth_format(uint64_t bytes_per_second, char text[static UNIT_TEXT_MAX]) {
    return per_second_format(bytes_per_second, size_units, text);
}
