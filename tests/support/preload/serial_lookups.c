/* Preloaded before nss_wrapper, which loses names when two threads read its hosts file at once. */
#include <dlfcn.h>
#include <netdb.h>
#include <pthread.h>

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
int getaddrinfo(const char *name, const char *service, const struct addrinfo *hints,
                struct addrinfo **found) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    typeof(getaddrinfo) *const wrapped = dlsym(RTLD_NEXT, "getaddrinfo");
    pthread_mutex_lock(&lock);
    const int result = wrapped(name, service, hints, found);
    pthread_mutex_unlock(&lock);
    return result;
}
