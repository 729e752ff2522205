/* A certificate file: any bytes are parsed safely, and a refusal says why. */
#include <openssl/err.h>

#include "fuzz/fuzz.h"
#include "tls/certificate.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static struct key_decoder decoder;
    cleanup_certificate_file struct certificate_file file = {0};
    cleanup(state_writer_free) struct state_writer writer = {.fd = -1};
    cleanup_buffer struct buffer errors = {0};
    buffer_append(&file.text, data, size);
    const struct certificate_pair pair = {"file", "file", &file, &file};
    const int result = certificate_file_parse(&file, "file", &errors)
                           ?: certificate_write(&pair, &decoder, &writer, &errors);
    assert((result < 0) == (errors.length > 0));
    ERR_clear_error();
    return 0;
}
