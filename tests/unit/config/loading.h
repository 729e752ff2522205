/* Loading for tests. What these return stays valid until the next call of any of them. */
#pragma once

#include <criterion/criterion.h>

#include "config/flags.h"
#include "support/scratch.h"

#define EVERY_KEY_FILE SOURCE_DIR "/tests/fuzz/config.seeds/every-key.yaml"

/* Documents of one listener, "a", with more keys for it or for its pool. */
#define WITH_LISTENER(keys) "listeners: {a: {listen: 1, to: 2, " keys "}}\n"
#define WITH_POOL(keys) "listeners: {a: {listen: 1, to: {" keys "}}}\n"
#define WITH_CHECK(keys) WITH_POOL("servers: 2, check: {" keys "}")
#define ANY_LISTENER WITH_LISTENER("")

/* The text, named "f", must load. */
const struct config *loaded(const char *text);
const struct config *loaded_bytes(const char *text, size_t length);

/* The text must not load. Returns the errors. */
const char *refused(const char *text);

/* The same, for a command line. */
#define loaded_flags(...) loaded_arguments((const char *[]){"culvertd", __VA_ARGS__, NULL})
#define refused_flags(...) refused_arguments((const char *[]){"culvertd", __VA_ARGS__, NULL})
const struct config *loaded_arguments(const char *arguments[]);
const char *refused_arguments(const char *arguments[]);

/* Parses a command line, which ends in NULL. */
struct flags *parse_arguments(const char *arguments[], struct buffer *errors);

/* These two leave the config valid. */
const char *printed(const struct config *config);
const char *spelled(const struct endpoint *endpoint);

/* Each text must get exactly one error, which has the words beside it. */
#define expect_errors(...) expect_each_error((const char *const[][2]){__VA_ARGS__, {NULL, NULL}})
void expect_each_error(const char *const cases[][2]);

/* Moves into the test's private folder. The suite must end with scratch_remove(). */
void enter_scratch(void);
