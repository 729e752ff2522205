#include "fuzz/fuzz.h"
#include "unit/tls/oracle.h"

/* The input is a script of records, cuts, damage and upgrades, with OpenSSL as the oracle. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    trial_run(data, size);
    return 0;
}
