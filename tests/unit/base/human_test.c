#include "base/human.h"

#include <criterion/criterion.h>
#include <string.h>

#define expect_text(figure, expected)                                                              \
    do {                                                                                           \
        const struct human actual = (figure);                                                      \
        cr_expect_str_eq(actual.text, expected, "%s is %s", #figure, actual.text);                 \
    } while (0)

Test(human, rounding_carries_into_the_next_unit) {
    expect_text(human_bytes(999), "999B");
    expect_text(human_bytes(1536), "1.5KiB");
    expect_text(human_bytes(10230), "10KiB");
    expect_text(human_bytes(1023.9 * 1024), "1.0MiB");
    expect_text(human_count(99999), "99999");
    expect_text(human_count(999999), "1.0M");
    expect_text(human_seconds(0.9999), "1.0s");
    expect_text(human_seconds(59.9), "1m00s");
    expect_text(human_seconds(3599.9), "1h00m");
    expect_text(human_seconds(27 * 3600), "1d03h");
}

Test(human, a_little_is_not_shown_as_nothing) {
    expect_text(human_rate(0), "0");
    expect_text(human_rate(0.01), "0.1");
    expect_text(human_seconds(0), "0s");
    expect_text(human_seconds(0.00008), "80us");
}

Test(human, every_figure_is_narrow) {
    for (double value = 1e-7; value < 1.8e19; value *= 1.01) {
        const struct human figures[] = {human_bytes(value), human_count(value), human_rate(value),
                                        human_seconds(value < 1e9 ? value : 0)};
        for (size_t i = 0; i < sizeof figures / sizeof *figures; i++)
            if (strlen(figures[i].text) > 6)
                cr_assert_fail("%g is %s", value, figures[i].text);
    }
}
