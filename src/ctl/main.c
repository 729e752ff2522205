/* culvertctl: sends one request to culvertd and shows the reply. */
#include <locale.h>

#include "ctl/client.h"
#include "ctl/options.h"
#include "ctl/reply.h"
#include "ctl/show.h"

#define EXIT_USAGE 2
#define DEFAULT_TIMEOUT (10 * SECOND)
#define RELOAD_TIMEOUT (90 * SECOND) /* longer than the daemon's own, and for upgrade too */

static int fail(int status, const char *message) {
    cleanup_page struct page page = {0};
    page_put(&page, STYLE_BAD, "culvertctl: ");
    page_put_lines(&page, *message ? message : "out of memory");
    page_print(&page, stderr);
    return status;
}

static int print(const struct page *page) {
    const int result = page_print(page, stdout);
    if (result == 0)
        return EXIT_SUCCESS;
    fprintf(stderr, "culvertctl: cannot write the output: %s\n", strerror(-result));
    return EXIT_FAILURE;
}

static int print_help(void) {
    cleanup_page struct page page = {.width = PAGE_WIDTH};
    page_put_lines(&page, "Usage: culvertctl [-s PATH] [--json] COMMAND\n"
                          "Shows and steers a running culvertd.\n\nCommands:");
    show_commands(&page);
    page_put_lines(&page, "\nFILTER is " REQUEST_FILTERS("\n  ") ".");
    page_put_lines(
        &page,
        "SERVER is POOL/ADDRESS, or an address or host in every pool.\n\n"
        "Options:\n"
        "  -s, --socket PATH       the control socket (default: yours, then the service's)\n"
        "  -j, --json              print the daemon's reply, one line of JSON\n"
        "  -t, --timeout DURATION  wait this long for a reply (10s; 90s to reload or upgrade)\n"
        "  -h, --help              print this\n"
        "  -V, --version           print the version\n\n"
        "Exits 0, 1 if the daemon refused, is unreachable or is not ready, or 2 for bad usage.");
    return print(&page);
}

static int print_json(const json_t *reply) {
    cleanup_page struct page page = {0};
    show_json(&page, reply);
    return print(&page);
}

/* Whether --json can pass a reply on as it is. Decoding a long one takes most of the run time. */
static bool is_plain_success(const struct buffer *line) {
    size_t plain = 0;
    while (line->data[plain] >= ' ' && line->data[plain] <= '~')
        plain++;
    return plain + 1 == line->length && *line->data == '{' && !strstr(line->data, "\"error\"");
}

static int print_reply(const struct request *request, const json_t *reply, bool json) {
    const enum command command = request->command;
    const char *refusal = json_string_value(json_object_get(reply, "error"));
    const bool has_failed = refusal || (command == COMMAND_READY && !reply_flag(reply, "ready"));
    const int status = has_failed ? EXIT_FAILURE : EXIT_SUCCESS;
    if (json)
        return print_json(reply) ?: status;
    cleanup_page struct page page = {.width = request->wide ? INT16_MAX : PAGE_WIDTH};
    if (refusal && command == COMMAND_RELOAD) {
        /* Its errors keep their own lines, so that editors can jump to FILE:LINE:COLUMN. */
        page_put_lines(&page, refusal);
        page_print(&page, stderr);
        refusal = "the reload was refused; nothing changed";
    }
    if (refusal)
        return fail(EXIT_FAILURE, refusal);
    /* Tables hold UTF-8 whatever the locale, and must be measured as such. */
    if (!locale_is_utf8())
        setlocale(LC_CTYPE, "C.UTF-8");
    show_reply(&page, command, reply);
    return print(&page) ?: status;
}

static int run_request(const struct options *options, const struct request *request) {
    const bool slow = request->command == COMMAND_RELOAD || request->command == COMMAND_UPGRADE;
    struct client client = {
        .timeout = options->has_timeout ? options->timeout
                   : slow               ? RELOAD_TIMEOUT
                                        : DEFAULT_TIMEOUT,
    };
    if (options->socket_path && client_set_path(&client, options->socket_path) < 0)
        return fail(EXIT_USAGE, "a socket's path must be 1 to 107 bytes long");
    if (request->command == COMMAND_HELP && !options->json)
        return print_help();
    const bool is_top = request->command == COMMAND_TOP;
    const bool is_trace = request->command == COMMAND_TRACE;
    if (is_top && (options->json || !isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO)))
        return fail(EXIT_USAGE, "top needs a terminal; scripts can use --json stats");

    cleanup_buffer struct buffer errors = {0};
    cleanup_json json_t *reply = NULL;
    const int result =
        is_top          ? top_run(&client, &errors)
        : is_trace      ? trace_run(&client, options->request.data, options->json, &reply, &errors)
        : request->wait ? drain_and_wait(&client, request, &reply, &errors)
                        : client_fetch(&client, options->request.data, &errors);
    cleanup_buffer struct buffer line = client.line;
    if (result < 0)
        return fail(EXIT_FAILURE, buffer_text(&errors));
    if (is_top || (is_trace && !reply))
        return EXIT_SUCCESS;
    if (!reply && options->json && request->command != COMMAND_READY && is_plain_success(&line))
        return print(&(struct page){.text = line});
    if (!reply && client_parse(&client, &reply, &errors) < 0)
        return fail(EXIT_FAILURE, buffer_text(&errors));
    return print_reply(request, reply, options->json);
}

int main(int argc, char *argv[]) {
    setlocale(LC_CTYPE, "");
    struct options options = {0};
    cleanup_buffer struct buffer errors = {0};
    const int result = options_parse(argc, argv, &options, &errors);
    cleanup_buffer struct buffer line = options.request;
    if (result < 0)
        return fail(EXIT_USAGE, buffer_text(&errors));
    if (options.help)
        return print_help();
    if (options.version) {
        cleanup_page struct page page = {0};
        page_put_lines(&page, "culvertctl " PACKAGE_VERSION);
        return print(&page);
    }

    cleanup_free char *words = strdup(buffer_text(&line));
    if (!words || line.failed)
        return fail(EXIT_FAILURE, "out of memory");
    struct request request;
    if (request_parse(words, &request, &errors) < 0)
        return fail(EXIT_USAGE, buffer_text(&errors));
    return run_request(&options, &request);
}
