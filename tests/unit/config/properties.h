/* What must hold for any text at all, for the unit tests and the fuzzer. */
#pragma once

#include <string.h>

#include "base/text.h"
#include "config/config.h"

static inline bool is_printable_lines(const struct buffer *text) {
    for (size_t at = 0; at < text->length; at++) {
        at += text_printable_length(text->data + at, text->length - at);
        if (text->data[at] != '\n')
            return false;
    }
    return true;
}

static inline const char *round_trip_fault(const struct config *config) {
    cleanup_buffer struct buffer printed = {0};
    cleanup_buffer struct buffer again = {0};
    config_print(config, &printed);
    if (!is_printable_lines(&printed))
        return "the printed settings are not printable";
    cleanup_config struct config *copy =
        config_parse("printed", printed.data, printed.length, &again);
    if (!copy)
        return "the printed settings do not load";
    config_diff(config, copy, &again);
    if (again.length > 0)
        return "the printed settings load as different ones";
    config_print(copy, &again);
    return strcmp(printed.data, again.data) == 0 ? NULL
                                                 : "the settings print differently next time";
}

/* Text is either refused in printable lines, or loads and survives printing. NULL if that holds. */
static inline const char *loading_fault(const char *text, size_t length, bool *loaded) {
    cleanup_buffer struct buffer errors = {0};
    cleanup_config struct config *config = config_parse("input", text, length, &errors);
    *loaded = config != NULL;
    if (config)
        return errors.length > 0 ? "loaded, but with errors" : round_trip_fault(config);
    if (strncmp(buffer_text(&errors), "input:", strlen("input:")) != 0)
        return "refused without saying where";
    return is_printable_lines(&errors) ? NULL : "an error is not printable";
}
