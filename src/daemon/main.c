#include <errno.h>
#include <fcntl.h>
#include <openssl/crypto.h>
#include <stdio.h>
#include <sys/prctl.h>

#include "config/print.h"
#include "daemon/daemon.h"
#include "offload/loader.h"
#include "upgrade/rehearsal_child.h"

/* A socket that landed on a closed standard descriptor would get the log's lines. */
static void fill_standard_descriptors(void) {
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
            exit(EXIT_RUNTIME);
}

static enum exit_status print(const struct buffer *text) {
    if (!text->failed && fputs(buffer_text(text), stdout) >= 0 && fflush(stdout) == 0)
        return EXIT_OK;
    fprintf(stderr, "culvertd: cannot write the output: %s\n", strerror(errno));
    return EXIT_RUNTIME;
}

static enum exit_status refuse(const struct buffer *errors) {
    fputs(errors->length > 0 ? buffer_text(errors) : "culvertd: out of memory\n", stderr);
    return EXIT_USAGE;
}

static enum exit_status run_with_config(struct daemon *daemon) {
    cleanup_buffer struct buffer text = {0};
    cleanup_config struct config *config =
        flags_load_config(daemon->flags, &daemon->config_watch.inputs, &text);
    const enum flags_action action = flags_action(daemon->flags);
    if (!config)
        return refuse(&text);
    if (action == ACTION_RUN)
        return daemon_start(daemon, take_pointer(config));
    if (action == ACTION_PRINT_CONFIG)
        print_user_file(config, &text);
    else if (daemon_check(take_pointer(config), &text) == 0)
        buffer_puts(&text, "the configuration is valid\n");
    else
        return refuse(&text);
    return print(&text);
}

int main(int argc, char *argv[]) {
    static struct daemon daemon;
    cleanup_buffer struct buffer text = {0};
    fill_standard_descriptors();
    if (argc == 2 && strcmp(argv[1], LOADER_FLAG) == 0)
        return loader_run();
    /* After an exec by descriptor, the kernel's name for the process is a number. */
    prctl(PR_SET_NAME, "culvertd");

    /* A thread may still be reading certificates at the exit. */
    OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, NULL);

    daemon.upgrades.argv = argv;
    daemon.flags = flags_parse(argc, argv, &text);
    const bool has_state = handover_descriptor(HANDOVER_STATE) >= 0;
    if (has_state && !getenv(HANDOVER_REHEARSE))
        return (int)daemon_take_over(&daemon, &text);
    if (!daemon.flags)
        return (int)refuse(&text);
    if (has_state)
        return (int)(rehearsal_child_run(daemon.flags, &text) < 0 ? refuse(&text) : EXIT_OK);
    if (flags_action(daemon.flags) == ACTION_HELP)
        flags_help(&text);
    else if (flags_action(daemon.flags) == ACTION_VERSION)
        buffer_puts(&text, "culvertd " PACKAGE_VERSION "\n");
    else
        return (int)run_with_config(&daemon);
    return (int)print(&text);
}
