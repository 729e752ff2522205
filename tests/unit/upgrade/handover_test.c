#include "upgrade/handover.h"

#include <criterion/criterion.h>
#include <errno.h>

#include "support/scratch.h"

#define VERSION_AT (sizeof "culvert-state\n" - 1)

static struct buffer bytes, errors;
static struct saved_state state;

static void write_state(void) {
    static const struct handover handover = {.old_version = "1.2",
                                             .program = "/sbin/culvertd",
                                             .paused_at = HOUR,
                                             .upgrade_due = true,
                                             .main_loop = {5, 6},
                                             .signal_fd = 7,
                                             .access_log_fd = -1};
    cleanup(state_writer_free) struct state_writer writer = {0};
    cr_assert(handover_begin_state(&writer) == 0 && handover_end_state(&writer, &handover) == 0);
    setenv(HANDOVER_STATE, format("%d", writer.fd), true);
    lseek(writer.fd, 0, SEEK_SET);
    cr_assert_eq(buffer_read(&bytes, writer.fd, MIB), 0);
}

TestSuite(handover, .init = write_state);

static const char *refusal_of(size_t length) {
    buffer_clear(&errors);
    cr_assert_eq(saved_state_read(&state, (struct state_record){bytes.data, length}, &errors),
                 -EBADMSG, "%zu bytes", length);
    return buffer_text(&errors);
}

Test(handover, the_new_image_reads_what_the_old_one_wrote) {
    cr_assert_eq(saved_state_open(&state, NULL), 0);
    const struct handover *got = &state.handover;
    cr_expect(state.version == STATE_VERSION && got->paused_at == HOUR && got->upgrade_due &&
              !got->reload_due);
    cr_expect(got->main_loop.epoll == 5 && got->main_loop.wake == 6 && got->signal_fd == 7 &&
              got->access_log_fd == -1);
    cr_expect_str_eq(got->old_version, "1.2");
    cr_expect_str_eq(got->program, "/sbin/culvertd");
}

Test(handover, a_bad_magic_is_refused) {
    bytes.data[VERSION_AT - 1] ^= 1;
    expect_contains(refusal_of(bytes.length), "it is not culvert's");
}

Test(handover, an_unknown_version_is_refused_by_number) {
    bytes.data[VERSION_AT] = STATE_VERSION + 1;
    expect_contains(refusal_of(bytes.length), format("it has format %d,", STATE_VERSION + 1));
    bytes.data[VERSION_AT] = 0;
    expect_contains(refusal_of(bytes.length), "it has format 0,");
}

Test(handover, truncation_at_any_offset_is_refused) {
    for (size_t length = 0; length < bytes.length; length++)
        expect_contains(refusal_of(length), "cannot read the state");
}

Test(handover, a_variable_names_a_descriptor_only_as_a_plain_number) {
    static const char *const bad[] = {"", "-1", "3x", "2147483648"};
    for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
        setenv(HANDOVER_STATE, bad[i], true);
        cr_expect_eq(handover_descriptor(HANDOVER_STATE), -1, "%s", bad[i]);
    }
    unsetenv(HANDOVER_STATE);
    cr_expect_eq(saved_state_open(&state, NULL), -EBADF);
}

Test(handover, the_environment_loses_the_last_upgrades_variables_and_no_others) {
    static const char *const names[] = {HANDOVER_STATE, HANDOVER_REHEARSE, HANDOVER_OLD_PROGRAM,
                                        HANDOVER_NEW_PROGRAM, HANDOVER_FAILURE};
    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        setenv(names[i], "stale", true);
    setenv(HANDOVER_STATE "_OTHER", "kept", true);
    cleanup_free char **environment =
        handover_environment(&(char *){format(HANDOVER_STATE "=9")}, 1);
    cleanup_buffer struct buffer lines = {0};
    for (char **entry = environment; *entry; entry++)
        if (strncmp(*entry, "CULVERT_", strlen("CULVERT_")) == 0)
            buffer_printf(&lines, "%s\n", *entry);
    expect_contains(buffer_text(&lines), HANDOVER_STATE "=9\n");
    expect_contains(buffer_text(&lines), "_OTHER=kept\n");
    cr_expect_eq(count_occurrences(buffer_text(&lines), "=stale"), 0);
}
