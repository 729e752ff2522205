/* The status page's files, which are built into the binary from the folder page/. */
#pragma once

/* The page may load only from the daemon, and no text can become markup or script. */
#define STATUS_PAGE_POLICY                                                                         \
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "                    \
    "connect-src 'self'; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"

struct page_file {
    const char *path; /* in the URL */
    const char *type;
    char *start, *end; /* read-only, but libmicrohttpd takes no const */
};

/* Returns NULL if there is none. */
const struct page_file *status_page_find(const char *path);
