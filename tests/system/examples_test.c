/* The examples in the README, docs/ and the man pages work. Those that name other hosts are only
 * checked, or run with a loopback address in their place. */
#include "support/certificates.h"
#include "support/harness.h"

#define MARKDOWN "'" SOURCE_DIR "'/README.md '" SOURCE_DIR "'/docs/*.md"
#define MAN_PAGES "'" SOURCE_DIR "'/man/*.scd"

/* The lines of shell examples that match `pattern`, after `edits` for sed. */
static char *commands_matching(const char *pattern, const char *edits) {
    return format("%s",
                  run_ok("awk '/^```/ { inside = !inside; shell = /^```(sh)?$/; next } "
                         "inside && shell' " MARKDOWN " " MAN_PAGES " | grep -E '%s' | sed -E '%s'",
                         pattern, edits));
}

static void run_each(char *commands, const char *suffix, size_t at_least) {
    size_t count = 0;
    for (char *command; (command = strtok_r(commands, "\n", &commands)); count++)
        run_ok("%s%s", command, suffix);
    cr_assert_geq(count, at_least);
}

SystemTest(examples, files_pass_the_check) {
    run_ok("cd '%s' && awk '/^```/ { name = /yaml/ ? \"example\" ++count : \"\"; next } "
           "name { print > name }' " MARKDOWN,
           scratch_folder());
    /* The check reads certificates, so one that exists stands in for each. */
    run_ok("cd '%s' && cp '" SOURCE_DIR "'/conf/*.yaml '" SOURCE_DIR "'/conf/examples/* . && "
           "sed -i -E 's#/etc/culvert/(certs/[^ ,}]+|[a-z]+-ca.pem)#%s#g' example* *.yaml",
           scratch_folder(), certificate_issue("any")->path);
    run_each(format("%s", run_ok("find '%s' -name 'example[0-9]*' -o -name '*.yaml' | "
                                 "sed \"s|.*|'" CULVERTD "' -c '&'|\"",
                                 scratch_folder())),
             " --check", 8);
}

SystemTest(examples, daemon_flags_pass_the_check) {
    run_each(commands_matching("^(src/)?culvertd ", "s|^(src/)?culvertd|\"" CULVERTD "\"|"),
             " --check", 3);
}

SystemTest(examples, commands_work) {
    const struct culvertd *daemon =
        culvertd_start("listeners: {echo: {listen: 0, mode: echo}, db: {listen: 0, to: postgres}}\n"
                       "pools: {postgres: {servers: ['127.0.0.1:1']}}");
    const char *edits =
        format("s|^(src/)?culvertctl|\"" CULVERTCTL "\" -s \"%s\"|;"
               "s|/run/culvert/control.sock|%s|;"
               "s|10.0.0.6:5432|127.0.0.1:1|; s|127.0.0.1:7008|%s|",
               daemon->control_path, daemon->control_path, culvertd_address(daemon, "echo"));
    run_each(commands_matching("^(src/)?culvertctl |socat ", edits), "", 8);
    expect_stat(daemon, "listeners.echo.bytes_out", strlen("hello\n"));
}
