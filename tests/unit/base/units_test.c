#include "base/units.h"

#include <criterion/criterion.h>
#include <string.h>

static uint64_t random_below(unsigned *seed, uint64_t bound) {
    const uint64_t bits = (uint64_t)rand_r(seed) << 31 | (uint64_t)rand_r(seed);
    return (bits >> rand_r(seed) % 62) % bound;
}

Test(units, numbers_are_decimal_and_never_wrap) {
    uint64_t number;
    cr_assert_eq(number_parse("080", &number, NULL), 0);
    cr_assert_eq(number, 80);
    cr_assert_eq(number_parse("18446744073709551614", &number, NULL), 0);
    cr_assert_eq(number, UINT64_MAX - 1);
    const char *const bad[] = {
        "", "-1", "+1", "0x50", "80x", " 1", "1.0", "1e3", "18446744073709551617"};
    for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
        cr_assert_lt(number_parse(bad[i], &number, NULL), 0, "%s", bad[i]);
}

Test(units, durations) {
    const struct {
        const char *text, *normal;
        nanos value;
    } cases[] = {
        {"250ms", "250ms", 250 * MILLISECOND},
        {"1.5m", "1m30s", 90 * SECOND},
        {"1h 30 min", "1h30m", 90 * MINUTE},
        {"48h", "2d", 2 * DAY},
        {"0.1ns", "1ns", 1},
        {"3650d", "3650d", 3650 * DAY},
        {"OFF", "off", 0},
        {"false", "off", 0},
        {"0", "off", 0},
        {"0s", "off", 0},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        nanos value;
        cr_assert_eq(duration_parse(cases[i].text, &value, NULL), 0, "%s", cases[i].text);
        cr_assert_eq(value, cases[i].value, "%s", cases[i].text);
        cr_assert_str_eq(duration_format(value, (char[UNIT_TEXT_MAX]){0}), cases[i].normal);
    }
}

Test(units, bad_durations) {
    const char *const bad[] = {"",     "s",  "-5s",   "1h30",     "5x",
                               "1,5s", "1M", "1..5s", "3650d1ns", "99999999999999999999999d"};
    nanos value;
    for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
        cr_assert_lt(duration_parse(bad[i], &value, NULL), 0, "%s", bad[i]);
    cleanup_buffer struct buffer errors = {0};
    cr_assert_eq(duration_parse("30", &value, &errors), -EINVAL);
    cr_assert(strstr(buffer_text(&errors), "needs a unit"));
}

Test(units, rates) {
    uint64_t rate;
    cr_assert_eq(rate_parse("500/s", &rate, NULL), 0);
    cr_assert_eq(rate, 500);
    const char *const bad[] = {"500", "500/m", "0.5/s", "/s", "5k/s", "1000000001/s"};
    for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
        cr_assert_lt(rate_parse(bad[i], &rate, NULL), 0, "%s", bad[i]);
}

Test(units, bandwidths) {
    const struct {
        const char *text;
        uint64_t value;
    } cases[] = {{"10MiB/s", 10 << 20}, {"1.5 kB/s", 1500}, {"8Mbit/s", 1000000}, {"off", 0}};
    uint64_t value;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        cr_assert_eq(bandwidth_parse(cases[i].text, &value, NULL), 0, "%s", cases[i].text);
        cr_assert_eq(value, cases[i].value, "%s", cases[i].text);
    }
    /* "Mb" is bits to some and bytes to others. */
    const char *const bad[] = {"10MiB", "10/s", "10Mb/s", "10M/s", "1025GiB/s"};
    for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
        cr_assert_lt(bandwidth_parse(bad[i], &value, NULL), 0, "%s", bad[i]);
}

Test(units, every_value_survives_formatting) {
    unsigned seed = 1;
    char text[UNIT_TEXT_MAX];
    for (int i = 0; i < 5000; i++) {
        const uint64_t value = random_below(&seed, 3650 * DAY);
        nanos duration;
        uint64_t parsed;
        cr_assert(duration_parse(duration_format((nanos)value, text), &duration, NULL) == 0 &&
                      duration == (nanos)value,
                  "%s", text);
        cr_assert(rate_parse(rate_format(value >> 30, text), &parsed, NULL) == 0 &&
                      parsed == value >> 30,
                  "%s", text);
        cr_assert(bandwidth_parse(bandwidth_format(value >> 19, text), &parsed, NULL) == 0 &&
                      parsed == value >> 19,
                  "%s", text);
    }
}
