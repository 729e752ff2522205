#include "tls/certificate_file.h"

#include <ctype.h>
#include <fcntl.h>
#include <openssl/pem.h>
#include <openssl/pkcs12.h>
#include <string.h>
#include <sys/stat.h>

#define FILE_MAX (64 * MIB)
#define PEM_BEGIN "-----BEGIN "
#define PEM_DASHES "-----"
#define DER_SEQUENCE 0x30

void secret_buffer_free(struct buffer *buffer) {
    if (buffer->data)
        explicit_bzero(buffer->data, buffer->length);
    buffer_free(buffer);
}

void certificate_file_free(struct certificate_file *file) {
    secret_buffer_free(&file->text);
    secret_buffer_free(&file->key);
    sk_X509_pop_free(take_pointer(file->certificates), X509_free);
}

int certificate_file_read(struct certificate_file *file, const char *path, struct buffer *errors) {
    struct stat status;
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode)) /* a pipe would never open */
        return invalid(errors, "cannot load %s: it is %s", path,
                       S_ISDIR(status.st_mode) ? "a directory" : "not a regular file");
    cleanup_close int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    const int result = fd < 0 ? -errno : buffer_read(&file->text, fd, FILE_MAX);
    return result == 0 ? 0
                       : buffer_fail(errors, result, "cannot load %s: %s", path, strerror(-result));
}

static int add_certificate(struct certificate_file *file, const uint8_t *der, long length) {
    X509 *certificate = d2i_X509_AUX(NULL, &der, length);
    if (!certificate)
        return -EINVAL;
    if (sk_X509_push(file->certificates, certificate))
        return 0;
    X509_free(certificate);
    return -ENOMEM;
}

static int parse_der(struct certificate_file *file, const char *path, struct buffer *errors) {
    const uint8_t *const der = (const uint8_t *)file->text.data;
    const long length = (long)file->text.length;
    const int result = add_certificate(file, der, length);
    if (result != -EINVAL)
        return result;
    PKCS12 *archive = d2i_PKCS12(NULL, &(const uint8_t *){der}, length);
    if (archive) {
        PKCS12_free(archive);
        return invalid(errors, "%s is a PKCS #12 archive; convert it with openssl pkcs12 -nodes",
                       path);
    }
    X509_SIG *encrypted = d2i_X509_SIG(NULL, &(const uint8_t *){der}, length);
    file->has_encrypted_key = encrypted != NULL;
    X509_SIG_free(encrypted);
    if (!file->has_encrypted_key)
        buffer_append(&file->key, der, file->text.length);
    return 0;
}

/* Drops the byte order marks and NULs of Windows' UTF-8 and UTF-16, and all but one kind of space.
 */
static void normalize(const struct buffer *text, struct buffer *out) {
    buffer_append(out, text->data, text->length);
    if (out->failed || out->length == 0)
        return;
    out->length = 0;
    for (size_t i = 0; i < text->length; i++) {
        const unsigned char byte = (unsigned char)text->data[i];
        if (byte != 0 && isascii(byte))
            out->data[out->length++] = (char)(isspace(byte) ? ' ' : byte);
    }
    explicit_bzero(out->data + out->length, text->length - out->length);
}

/* Decodes in place. Returns the number of bytes, or -1. */
static long decode_base64(char *text, const char *end) {
    int length = 0;
    for (const char *next = text; next < end; next++)
        if (*next != ' ')
            text[length++] = *next;
    if (length < 4)
        return -1;
    const int padding = (text[length - 1] == '=') + (text[length - 2] == '=');
    const int decoded = EVP_DecodeBlock((uint8_t *)text, (const uint8_t *)text, length);
    return decoded < 0 ? -1 : decoded - padding;
}

static bool ends_with(const char *text, const char *suffix) {
    return strlen(text) >= strlen(suffix) &&
           strcmp(text + strlen(text) - strlen(suffix), suffix) == 0;
}

/* Other kinds of block, such as parameters, are passed over. */
static int add_block(struct certificate_file *file, const char *label, char *body,
                     const char *end) {
    const bool is_key = ends_with(label, "PRIVATE KEY");
    if (is_key ? file->key.length > 0 : !ends_with(label, "CERTIFICATE"))
        return 0;
    if (is_key && (strstr(label, "ENCRYPTED") ||
                   memmem(body, (size_t)(end - body), "Proc-Type:", strlen("Proc-Type:")))) {
        file->has_encrypted_key = true;
        return 0;
    }
    const long length = decode_base64(body, end);
    if (length < 0)
        return -EINVAL;
    if (!is_key)
        return add_certificate(file, (const uint8_t *)body, length);
    buffer_append(&file->key, body, (size_t)length);
    return 0;
}

/*
 * OpenSSL's reader wants each marker alone at the start of its line, and takes a file that ends
 * within one for complete. This one also reads text that was indented or joined without a newline.
 */
static int parse_pem(struct certificate_file *file, char *text, const char *path,
                     struct buffer *errors) {
    unsigned number = 1;
    for (char *label; (label = strstr(text, PEM_BEGIN)); number++) {
        label += strlen(PEM_BEGIN);
        char *body = strstr(label, PEM_DASHES);
        char *end = body ? strstr(body + strlen(PEM_DASHES), PEM_DASHES "END ") : NULL;
        text = end ? strstr(end + strlen(PEM_DASHES), PEM_DASHES) : NULL;
        if (!text)
            return invalid(errors, "%s is cut short in PEM block %u", path, number);
        text += strlen(PEM_DASHES);
        *body = '\0';
        const int result = add_block(file, label, body + strlen(PEM_DASHES), end);
        if (result < 0)
            return buffer_fail(errors, result, "%s is damaged in PEM block %u", path, number);
    }
    text += strspn(text, " ");
    if (text[0] && strncmp(text, PEM_BEGIN, strlen(text)) == 0)
        return invalid(errors, "%s is cut short in PEM block %u", path, number);
    return 0;
}

int certificate_file_parse(struct certificate_file *file, const char *path, struct buffer *errors) {
    cleanup(secret_buffer_free) struct buffer text = {0};
    normalize(&file->text, &text);
    file->certificates = sk_X509_new_null();
    if (text.failed || !file->certificates)
        return -ENOMEM;
    int result = 0;
    if (strstr(buffer_text(&text), PEM_BEGIN))
        result = parse_pem(file, text.data, path, errors);
    else if (buffer_text(&file->text)[0] == DER_SEQUENCE)
        result = parse_der(file, path, errors);
    return file->key.failed ? -ENOMEM : result;
}
