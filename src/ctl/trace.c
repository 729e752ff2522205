/* `trace`: prints the daemon's events as they come. */
#include <poll.h>
#include <signal.h>

#include "ctl/client.h"
#include "ctl/reply.h"
#include "ctl/show.h"

#define READ_SIZE (64 * KIB)
#define SIGNAL_CHECK_MS 100

static volatile sig_atomic_t is_interrupted;

static void on_interrupt(int signal) {
    (void)signal;
    is_interrupted = true;
}

static enum style style_of(const json_t *event) {
    if (reply_has(event, "event", "closed"))
        return reply_has(event, "reason", "finished") ? STYLE_GOOD : STYLE_BAD;
    if (reply_has(event, "event", "rejected") || reply_has(event, "event", "connect_failed"))
        return STYLE_BAD;
    return reply_has(event, "event", "stalled") || reply_has(event, "event", "queued")
               ? STYLE_WARNING
               : STYLE_PLAIN;
}

static void show_field(struct page *page, const char *key, const json_t *value) {
    const char *text = json_string_value(value);
    const char *quote = text && strchr(text, ' ') ? "\"" : "";
    page_pad(page, 1);
    page_put(page, STYLE_PLAIN, key);
    buffer_printf(&page->text, "=%s", quote);
    if (text)
        page_put(page, STYLE_PLAIN, text);
    else
        buffer_printf(&page->text, json_is_real(value) ? "%.6f" : "%.0f", json_number_value(value));
    buffer_puts(&page->text, quote);
}

/* The time of day, the connection and its age, the event, and the other fields that have a value.
 */
static void show_connection_event(struct page *page, json_t *event) {
    buffer_printf(&page->text, "#%.0f +%.6fs ", reply_number(event, "id"),
                  reply_number(event, "age_seconds"));
    page_put(page, style_of(event), reply_text(event, "event"));
    json_object_del(event, "time");
    json_object_del(event, "id");
    json_object_del(event, "age_seconds");
    json_object_del(event, "event");
    const char *key;
    const json_t *value;
    json_object_foreach (event, key, value)
        if (!json_is_null(value))
            show_field(page, key, value);
}

static void show_event(struct page *page, json_t *event) {
    const char *time = strchr(reply_text(event, "time"), 'T');
    page_put(page, STYLE_PLAIN, time ? time + 1 : "-");
    page_pad(page, 1);
    if (reply_has(event, "event", "started"))
        page_put(page, STYLE_STRONG, "tracing; Ctrl-C ends it");
    else if (reply_has(event, "event", "ended"))
        page_put(page, STYLE_STRONG,
                 reply_has(event, "reason", "upgrade")
                     ? "the trace has ended: culvertd is upgrading"
                     : "the trace has ended: culvertd has stopped");
    else if (reply_has(event, "event", "dropped"))
        buffer_printf(&page->text, "dropped %.0f events that came faster than they were read",
                      reply_number(event, "count"));
    else
        show_connection_event(page, event);
    page_end_line(page);
}

/* Prints the whole lines in `lines` and leaves the rest. Returns 1 after the last, 0, or -errno. */
static int print_events(struct buffer *lines, bool json, json_t **refusal, struct buffer *errors) {
    cleanup_page struct page page = {0};
    bool has_ended = false;
    const char *at = lines->data;
    for (const char *end; !has_ended && (end = strchr(at, '\n')); at = end + 1) {
        cleanup_json json_t *event = json_loadb(at, (size_t)(end - at), 0, NULL);
        if (!json_is_object(event))
            return buffer_fail(errors, -EBADMSG,
                               "cannot read the trace: is that culvertd's socket?");
        if (json_object_get(event, "error")) {
            *refusal = take_pointer(event);
            return 1;
        }
        has_ended = reply_has(event, "event", "ended");
        if (json)
            show_json(&page, event);
        else
            show_event(&page, event);
    }
    lines->length -= (size_t)(at - lines->data);
    memmove(lines->data, at, lines->length + 1);
    const int result = page_print(&page, stdout);
    return result < 0
               ? buffer_fail(errors, result, "cannot write the output: %s", strerror(-result))
               : has_ended;
}

static int read_more(int fd, struct buffer *lines, struct buffer *errors) {
    char data[READ_SIZE];
    if (poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, SIGNAL_CHECK_MS) <= 0)
        return 0;
    const ssize_t count = read(fd, data, sizeof data);
    if (count <= 0)
        return buffer_fail(errors, -ECONNRESET, "the trace was cut short: culvertd hung up");
    buffer_append(lines, data, (size_t)count);
    return lines->failed ? -ENOMEM : 0;
}

int trace_run(struct client *client, const char *request, bool json, json_t **refusal,
              struct buffer *errors) {
    cleanup_close int fd = client_open(client, request, errors);
    if (fd < 0)
        return fd;
    sigaction(SIGINT, &(struct sigaction){.sa_handler = on_interrupt}, NULL);
    int result = 0;
    while (result == 0 && !is_interrupted)
        result = print_events(&client->line, json, refusal, errors)
                     ?: read_more(fd, &client->line, errors);
    return is_interrupted ? 0 : MIN(result, 0);
}
