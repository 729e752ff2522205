#include "base/hash.h"

#include <sys/random.h>
#include <xxhash.h>

static unsigned char secret[XXH3_SECRET_SIZE_MIN];

__attribute__((constructor)) static void draw_secret(void) {
    if (getrandom(secret, sizeof secret, 0) != sizeof secret)
        abort();
}

unsigned hash_keyed(const void *key, size_t length) {
    return (unsigned)XXH3_64bits_withSecret(key, length, secret, sizeof secret);
}
