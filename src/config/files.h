/* The files of a load: the main one, those that it includes, and those that hold one value. */
#pragma once

#include <limits.h>

#include "config/node.h"

/* Joins a relative `text` to `directory`, which is NULL where only absolute paths can be used. */
int path_resolve(const char *directory, const char *text, char path[static PATH_MAX],
                 struct buffer *errors);

/* The working directory, in the loader's scratch memory; NULL if it has been removed. */
const char *files_working_directory(struct loader *loader);

/* The text of the file at `path` for a ${file:} in `source`. It lasts as long as the load. */
int files_read_value(struct loader *loader, const struct source *source, const struct buffer *path,
                     struct config_bytes *text, struct buffer *errors);

/* Whether a file has that name or matches that pattern, or may behind a closed directory. */
bool files_exist(const char *pattern);

/*
 * Parses the file at `path`, then those that it includes, and adds their roots to `documents` as
 * items. Fails if any of them could not be read or was not YAML.
 */
int files_read(struct loader *loader, const char *path, struct buffer *documents);
