#include "loop/rerun.h"

#include <criterion/criterion.h>

Test(rerun, requests_during_a_run_are_served_by_one_more) {
    struct rerun rerun = {0};
    cr_expect(rerun_request(&rerun));
    cr_expect(!rerun_request(&rerun) && !rerun_request(&rerun));
    cr_expect(rerun_finish(&rerun));
    cr_expect_not(rerun_request(&rerun), "the second run is under way");
    cr_expect(rerun_finish(&rerun));
    cr_expect_not(rerun_finish(&rerun));
    cr_expect(rerun_request(&rerun));
}
