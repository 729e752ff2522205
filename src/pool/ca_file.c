#include "pool/ca_file.h"

#include <fcntl.h>
#include <openssl/err.h>
#include <openssl/ssl.h>

#define CA_FILE_MAX (64 * MIB)

enum {
    TAG_PATH = 1,
    TAG_PEM = 2
};

const char *tls_error_text(void) {
    const unsigned long error = ERR_peek_error();
    if (ERR_SYSTEM_ERROR(error))
        return strerror(ERR_GET_REASON(error));
    const char *reason = ERR_reason_error_string(error);
    return reason ? reason : "the connection broke";
}

static struct ca_file *ca_file_new(const char *path) {
    struct ca_file *file = calloc(1, sizeof *file + strlen(path) + 1);
    if (file) {
        file->references = 1;
        strcpy(file->path, path);
    }
    return file;
}

struct ca_file *ca_files_add(struct ca_file **table, const char *path) {
    struct ca_file *file;
    path = path ?: "";
    HASH_FIND_STR(*table, path, file);
    if (file || !(file = ca_file_new(path)))
        return file;
    HASH_ADD_KEYPTR(hh, *table, file->path, strlen(path), file);
    if (!hash_added(file))
        free(take_pointer(file));
    return file;
}

void ca_files_clear(struct ca_file **table) {
    struct ca_file *file = *table;
    HASH_CLEAR(hh, *table);
    for (struct ca_file *next; file; file = next) {
        next = file->hh.next;
        ca_file_put(file);
    }
}

struct ca_file *ca_file_get(struct ca_file *file) {
    if (file)
        file->references++;
    return file;
}

void ca_file_put(struct ca_file *file) {
    if (!file || --file->references > 0)
        return;
    SSL_CTX_free(file->context);
    buffer_free(&file->pem);
    free(file);
}

static int trust_certificates(SSL_CTX *context, const struct buffer *pem, struct buffer *errors) {
    char no_password[] = ""; /* or an encrypted key in the file would prompt for one */
    BIO *input = BIO_new_mem_buf(buffer_text(pem), (int)pem->length);
    STACK_OF(X509_INFO) *entries =
        input ? PEM_X509_INFO_read_bio(input, NULL, NULL, no_password) : NULL;
    BIO_free(input);
    if (!entries)
        return invalid(errors, "%s", tls_error_text());
    size_t trusted = 0;
    for (int i = 0; i < sk_X509_INFO_num(entries); i++) {
        X509 *certificate = sk_X509_INFO_value(entries, i)->x509;
        trusted += certificate && X509_STORE_add_cert(SSL_CTX_get_cert_store(context), certificate);
    }
    sk_X509_INFO_pop_free(entries, X509_INFO_free);
    /* Any certificate in the file ends a chain, be it an intermediate or the server's own. */
    X509_STORE_set_flags(SSL_CTX_get_cert_store(context), X509_V_FLAG_PARTIAL_CHAIN);
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    return trusted > 0 ? 0 : invalid(errors, "no certificate in PEM form was found in it");
}

int ca_file_load(struct ca_file *file, struct buffer *errors) {
    if (file->context)
        return 0;
    if (file->path[0] && file->pem.length == 0) {
        cleanup_close int fd = open(file->path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
        const int result = fd < 0 ? -errno : buffer_read(&file->pem, fd, CA_FILE_MAX);
        if (result < 0) {
            buffer_free(&file->pem);
            return buffer_fail(errors, result, "%s", strerror(-result));
        }
    }
    ERR_clear_error();
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    if (!context)
        return buffer_fail(errors, -ENOMEM, "%s", tls_error_text());
    SSL_CTX_set_options(context, SSL_OP_IGNORE_UNEXPECTED_EOF);
    const int result = file->path[0] ? trust_certificates(context, &file->pem, errors) : 0;
    if (result < 0)
        SSL_CTX_free(context);
    else
        file->context = context;
    return result;
}

/* The thread works on a copy, since the main loop may save the original meanwhile. */
struct ca_job {
    struct job job;
    struct ca_file *file;
    struct ca_file *copy;
};

static void load_copy(struct job *job) {
    ca_file_load(container_of(job, struct ca_job, job)->copy, NULL);
}

static void on_loaded(struct job *job) {
    cleanup_free struct ca_job *load = container_of(job, struct ca_job, job);
    load->file->context = take_pointer(load->copy->context);
    load->file->loading = load->file->context ? CA_IDLE : CA_FAILED;
    ca_file_put(load->file);
    ca_file_put(load->copy);
}

bool ca_file_is_loading(struct ca_file *file, struct blocking *threads, struct loop *loop) {
    if (file->context || file->loading == CA_LOADING)
        return !file->context;
    if (file->loading == CA_FAILED) { /* this check fails, and the next tries again */
        file->loading = CA_IDLE;
        return false;
    }
    cleanup_free struct ca_job *load = malloc(sizeof *load);
    struct ca_file *copy = load ? ca_file_new(file->path) : NULL;
    if (!copy)
        return true;
    buffer_append(&copy->pem, file->pem.data, file->pem.length);
    *load = (struct ca_job){{.work = load_copy, .done = on_loaded}, file, copy};
    if (copy->pem.failed || blocking_submit(threads, &load->job, loop) < 0) {
        ca_file_put(copy);
        return true;
    }
    ca_file_get(take_pointer(load)->file)->loading = CA_LOADING;
    return true;
}

void ca_file_save(const struct ca_file *file, struct state_writer *writer) {
    const size_t record = state_begin(writer, STATE_CA_FILE);
    state_put_text(writer, TAG_PATH, file->path);
    state_put_bytes(writer, TAG_PEM, file->pem.data, file->pem.length);
    state_end(writer, record);
}

int ca_files_restore(struct ca_file **table, const struct state_reader *reader) {
    state_for_each_record (record, reader, STATE_CA_FILE) {
        struct ca_file *file = ca_files_add(table, state_text(state_find(record, TAG_PATH)));
        const struct state_record pem = state_find(record, TAG_PEM);
        if (file && file->pem.length == 0)
            buffer_append(&file->pem, pem.data, pem.length);
        if (!file || file->pem.failed)
            return -ENOMEM;
    }
    return 0;
}
