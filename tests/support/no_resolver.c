/* Keeps every test, and every program that one starts, from querying the machine's DNS servers.
 * It needs no root. dns_start_private() lifts it, in a namespace with no route out. */
#include <stdlib.h>

__attribute__((constructor)) static void send_no_queries(void) {
    setenv("RES_OPTIONS", "attempts:0", 1);
}
