/* Finds the files that a setting names, and makes a bundle of them. All of this blocks. */
#pragma once

#include "tls/certificate_bundle.h"

/* The files of one setting are named by a record with these fields. */
enum files_field {
    FILES_USE = 1,
    FILES_PATH = 2, /* one for each path or pattern; none for the system's authorities */
    FILES_KEY = 3,  /* none, one for all, or one for each */
};

/* Fill in the first three, and zero the rest. */
struct certificate_scan {
    struct state_record files;
    struct certificate_bundle *previous; /* may be NULL; spares the parsing of unchanged files */
    bool is_renewal;                     /* so a bad file leaves its certificate as it was */

    struct certificate_bundle *bundle; /* NULL if nothing could be loaded */
    struct buffer errors;              /* a line for each file that was not taken */
    struct buffer warnings;            /* and for each that was, though peers will refuse it */
    struct buffer loaded;              /* and for each that is new or has changed */
    bool may_pass;                     /* an error may go away with no change to the files */
};

enum certificate_use certificate_files_use(struct state_record files);

/* Differs, and is never 0, once any of the files was changed, replaced, added or removed. */
uint64_t certificate_files_stamp(struct state_record files);

/* Returns 0, or the last error. */
int certificate_scan_run(struct certificate_scan *scan);
void certificate_scan_free(struct certificate_scan *scan);
