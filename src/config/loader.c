#include "config/loader.h"

#include <stdio.h>
#include <string.h>

#include "base/text.h"

#define MESSAGE_MAX 1024

struct stored_config {
    struct config config;
    struct arena store;
    struct names references; /* by the address of the value */
};

struct problem {
    struct origin origin;
    const char *message;
};

void config_free(struct config **config) {
    if (!*config)
        return;
    struct stored_config *stored =
        container_of(take_pointer(*config), struct stored_config, config);
    names_free(&stored->references);
    arena_free(&stored->store);
    free(stored);
}

void loader_note_reference(struct loader *loader, const void *value, const struct buffer *yaml) {
    struct names *references =
        &container_of(loader->config, struct stored_config, config)->references;
    char address[ADDRESS_TEXT_MAX];
    snprintf(address, sizeof address, "%p", value);
    loader->out_of_memory |= yaml->failed;
    references->failed = &loader->out_of_memory;
    names_set(references, address, arena_copy(loader->store, buffer_text(yaml), yaml->length));
}

const char *config_find_reference(const struct config *config, const void *value) {
    char address[ADDRESS_TEXT_MAX];
    snprintf(address, sizeof address, "%p", value);
    return names_find(&((const struct stored_config *)config)->references, address);
}

const char *origin_format(const struct origin *origin, char text[static ORIGIN_TEXT_MAX]) {
    if (!origin->file)
        return strcpy(text, "the command line");
    snprintf(text, ORIGIN_TEXT_MAX, "%.480s:%u:%u", origin->file, origin->line, origin->column);
    return text;
}

void config_error(struct buffer *errors, const struct origin *origin, const char *format, ...) {
    char message[MESSAGE_MAX];
    va_list values;
    va_start(values, format);
    vsnprintf(message, sizeof message, format, values);
    va_end(values);

    if (origin && origin->file) {
        text_escape(errors, origin->file, strlen(origin->file));
        if (origin->line > 0)
            buffer_printf(errors, ":%u:%u", origin->line, origin->column);
        buffer_puts(errors, ": ");
    }
    text_escape(errors, message, strlen(message));
    buffer_puts(errors, "\n");
}

int loader_init(struct loader *loader, struct inputs *inputs) {
    struct stored_config *stored = calloc(1, sizeof *stored);
    *loader = (struct loader){
        .config = stored ? &stored->config : NULL,
        .store = stored ? &stored->store : NULL,
        .inputs = inputs,
        .bytes_left = LIMIT_FILE_BYTES,
        .values_left = LIMIT_VALUES,
        .out_of_memory = !stored,
        .reported.failed = &loader->out_of_memory,
        .value_files.failed = &loader->out_of_memory,
    };
    return stored ? 0 : -ENOMEM;
}

static size_t problem_count(const struct loader *loader) {
    return loader->problems.length / sizeof(struct problem);
}

int loader_error(struct loader *loader, const struct origin *origin, const char *format, ...) {
    if (problem_count(loader) > LIMIT_ERRORS)
        return -EINVAL;
    char text[MESSAGE_MAX];
    snprintf(text, sizeof text, "%p:%u:%u:%p", (const void *)origin->file, origin->line,
             origin->column, (const void *)format);
    if (names_add(&loader->reported, text, format))
        return -EINVAL;

    va_list values;
    va_start(values, format);
    vsnprintf(text, sizeof text, format, values);
    va_end(values);
    const struct problem problem = {*origin, arena_copy(&loader->scratch, text, strlen(text))};
    buffer_append(&loader->problems, &problem, sizeof problem);
    return -EINVAL;
}

int loader_count_values(struct loader *loader, const struct origin *origin, size_t values) {
    if (values > loader->values_left)
        return loader_error(loader, origin,
                            "too large: the settings come to more than %d values once aliases and "
                            "defaults are written out",
                            LIMIT_VALUES);
    loader->values_left -= values;
    return 0;
}

static int problem_compare(const void *left, const void *right) {
    const struct problem *a = left, *b = right;
    return strcmp(a->origin.file ?: "", b->origin.file ?: "")
               ?: (int)(a->origin.line - b->origin.line)
               ?: (int)(a->origin.column - b->origin.column)
               ?: strcmp(a->message, b->message);
}

struct config *loader_finish(struct loader *loader, struct buffer *errors) {
    const bool out_of_memory = loader->out_of_memory || loader->store->failed ||
                               loader->scratch.failed || loader->problems.failed;
    if (out_of_memory) {
        if (loader->inputs)
            loader->inputs->is_incomplete = true;
        config_error(errors, NULL, "out of memory while loading the configuration");
    } else if (problem_count(loader) > 0) {
        struct problem *problems = (void *)loader->problems.data;
        const size_t count = MIN(problem_count(loader), LIMIT_ERRORS);
        qsort(problems, count, sizeof *problems, problem_compare);
        for (size_t i = 0; i < count; i++)
            config_error(errors, &problems[i].origin, "%s", problems[i].message);
        if (count < problem_count(loader))
            config_error(errors, NULL, "more errors follow these %d", LIMIT_ERRORS);
    }

    if (out_of_memory || problem_count(loader) > 0)
        config_free(&loader->config);
    names_free(&loader->reported);
    names_free(&loader->value_files);
    buffer_free(&loader->problems);
    arena_free(&loader->scratch);
    return loader->config;
}
