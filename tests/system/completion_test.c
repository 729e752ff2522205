#include "support/culvertctl.h"
#include "support/harness.h"
#include "support/scene.h"

#define COMPLETION SOURCE_DIR "/packaging/culvertctl.bash"

/* What is offered at the end of `words`, a line each. */
static const char *offers(const struct culvertd *daemon, const char *words) {
    const char *script = file_write(
        scratch_path("complete.bash"),
        "source '%s'; COMP_LINE='culvertctl -s %s %s'; COMP_POINT=${#COMP_LINE}\n"
        "_culvertctl '%s' \"${COMP_LINE##*[ =:]}\"; printf '%%s\\n' \"${COMPREPLY[@]}\"\n",
        COMPLETION, daemon->control_path, words, CULVERTCTL);
    return run_ok("bash %s", script);
}

SystemTest(completion, knows_every_command_and_its_options) {
    const struct scene scene = scene_start("");
    size_t index;
    json_t *command, *commands = json_at(control_ok(scene.daemon, "help"), "commands");
    const char *names = offers(scene.daemon, "--json ");
    cr_assert_eq(count_occurrences(names, "\n"), json_array_size(commands));
    json_array_foreach (commands, index, command) {
        const char *name = json_text_at(command, "name");
        expect_line(names, "^%s$", name);
        for (const char *at = json_text_at(command, "arguments"); (at = strstr(at, "--")); at += 2)
            expect_line(offers(scene.daemon, format("%s --", name)), "^%.*s$",
                        (int)strcspn(at, " ]"), at);
    }
}

SystemTest(completion, offers_what_the_daemon_has) {
    const struct scene scene = scene_start("");
    control_ok(scene.daemon, "block 10.0.0.0/8");
    cr_assert_str_eq(offers(scene.daemon, "unblock "), "10.0.0.0/8\n");
    cr_assert_str_eq(offers(scene.daemon, "kill listener="), "front\necho\n");
    cr_assert_str_eq(offers(scene.daemon, "enable p"),
                     format("pair/%s\npair/%s\n", scene.a, scene.b));
    cr_assert_str_eq(offers(scene.daemon, "connections server=127.0.0.1:"),
                     format("%d\n%d\n", address_port(scene.a), address_port(scene.b)));
    cr_assert_str_eq(offers(scene.daemon, "drain x --over "), "\n");
}

SystemTest(completion, works_in_an_interactive_shell) {
    const struct scene scene = scene_start("");
    terminal_start(
        200, 24, "PATH='%s/src':$PATH HISTFILE= INPUTRC=/dev/null bash --noprofile --rcfile %s",
        BUILD_DIR, file_write(scratch_path("bashrc"), "source '%s'; PS1='ready> '", COMPLETION));
    terminal_expect("^ready>");
    terminal_type(
        format("'culvertctl -s %s ki' Tab lis Tab fr Tab --d Tab", scene.daemon->control_path));
    terminal_expect(" kill listener=front --dry-run$");
}
