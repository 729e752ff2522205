/* The files that the last release shipped or printed still load. */
#include <glob.h>

#include "release/released.h"
#include "support/harness.h"

static glob_t shipped_files(void) {
    glob_t found;
    cr_assert_eq(glob(released_path("conf/{*.yaml,examples/*}"), GLOB_BRACE, NULL, &found), 0);
    cr_assert_geq(found.gl_pathc, 6);
    return found;
}

static void expect_printed_config_to_load(const char *arguments) {
    const char *printed =
        file_write(scratch_path("printed.yaml"), "%s",
                   run_ok("'%s' %s --print-config", released_path("src/culvertd"), arguments));
    run_ok("'" CULVERTD "' -c %s --check", printed);
}

SystemTest(release, its_examples_load) {
    const glob_t files = shipped_files();
    for (size_t i = 0; i < files.gl_pathc; i++)
        run_ok("'" CULVERTD "' -c '%s' --check", files.gl_pathv[i]);
}

SystemTest(release, what_it_prints_for_its_examples_loads) {
    const glob_t files = shipped_files();
    for (size_t i = 0; i < files.gl_pathc; i++)
        expect_printed_config_to_load(format("-c '%s'", files.gl_pathv[i]));
}

SystemTest(release, what_it_prints_for_flags_loads) {
    expect_printed_config_to_load("--echo 7007 --listen 6432 --to db.test:5432 --idle 10m "
                                  "--workers 2 --metrics 9100 --control /run/culvert/control.sock");
}
