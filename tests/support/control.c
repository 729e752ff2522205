#include "support/control.h"

#include <ctype.h>

#include "support/scratch.h"
#include "support/sockets.h"

int control_send(const struct culvertd *daemon, const char *request) {
    const int fd = client_connect(daemon->control_address);
    cleanup_free char *line = format("%s\n", request);
    send_text(fd, line);
    return fd;
}

json_t *control_receive(int fd) {
    cleanup_free char *text = receive_to_eof(fd);
    close(fd);
    cr_assert(text[0], "the daemon closed the control connection without a reply");
    json_error_t error;
    json_t *reply = json_loads(text, 0, &error);
    cr_assert(reply, "the reply is not JSON (%s): %.500s", error.text, text);
    return reply;
}

json_t *control(const struct culvertd *daemon, const char *request, ...) {
    cleanup_free char *line = format_arguments(request);
    return control_receive(control_send(daemon, line));
}

json_t *control_ok(const struct culvertd *daemon, const char *request, ...) {
    cleanup_free char *line = format_arguments(request);
    json_t *reply = control(daemon, "%s", line);
    if (json_object_get(reply, "error"))
        cr_assert_fail("`%s` failed: %s", line, json_text_at(reply, "error"));
    return reply;
}

const char *control_error(const struct culvertd *daemon, const char *request, ...) {
    return json_text_at(control(daemon, "%s", format_arguments(request)), "error");
}

json_t *json_find(json_t *array, const char *key, const char *text) {
    size_t index;
    json_t *element;
    json_array_foreach (array, index, element) {
        const char *value = json_string_value(json_object_get(element, key));
        if (value && strcmp(value, text) == 0)
            return element;
    }
    return NULL;
}

json_t *json_at(json_t *root, const char *path) {
    cleanup_free char *steps = format("%s", path);
    json_t *value = root;
    for (char *rest = steps, *step; value && (step = strsep(&rest, "."));) {
        if (!json_is_array(value))
            value = json_object_get(value, step);
        else if (isdigit((unsigned char)*step))
            value = json_array_get(value, atoi(step));
        else
            value = json_find(value, "name", step);
    }
    return value;
}

long json_number_at(json_t *root, const char *path) {
    const json_t *value = json_at(root, path);
    if (json_is_boolean(value))
        return json_is_true(value);
    if (!json_is_number(value))
        cr_assert_fail("no number at %s in %.900s", path, json_dumps(root, JSON_ENCODE_ANY));
    return json_number_value(value);
}

const char *json_text_at(json_t *root, const char *path) {
    const char *text = json_string_value(json_at(root, path));
    if (!text)
        cr_assert_fail("no text at %s in %.900s", path, json_dumps(root, JSON_ENCODE_ANY));
    return text;
}

long stat_number(const struct culvertd *daemon, const char *path, ...) {
    cleanup_free char *full_path = format_arguments(path);
    cleanup_json json_t *stats = control_ok(daemon, "stats");
    return json_number_at(stats, full_path);
}

const char *stat_text(const struct culvertd *daemon, const char *path, ...) {
    return json_text_at(control_ok(daemon, "stats"), format_arguments(path));
}

json_t *server_entry(const struct culvertd *daemon, const char *address) {
    json_t *entry = json_find(json_at(control_ok(daemon, "stats"), "servers"), "address", address);
    cr_assert(entry, "no server has the address %s", address);
    return entry;
}

void expect_server_state(const struct culvertd *daemon, const char *address, const char *state) {
    const char *seen;
    eventually_or(strcmp(seen = json_text_at(server_entry(daemon, address), "state"), state) == 0,
                  "%s is %s, not %s", address, seen, state);
}
