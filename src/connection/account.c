#include "connection/account.h"

#include <errno.h>

#include "base/hash.h"
#include "base/memory.h"

struct source {
    struct ip ip;
    unsigned connections;
    UT_hash_handle hh;
};

struct account *account_new(size_t worker_count) {
    struct account *account = alloc_isolated(sizeof *account + worker_count * sizeof(struct tally));
    if (!account)
        return NULL;
    pthread_mutex_init(&account->sources_lock, NULL);
    account->tally_count = worker_count;
    return account;
}

void account_free(struct account *account) {
    if (account)
        pthread_mutex_destroy(&account->sources_lock);
    free(account);
}

struct totals account_totals(const struct account *account) {
    struct totals totals = {0};
    for (size_t i = 0; i < account->tally_count; i++)
        totals_add_tally(&totals, &account->tallies[i]);
    return totals;
}

static struct source *find_source(const struct account *account, const struct ip *ip) {
    struct source *source;
    HASH_FIND(hh, account->sources, ip, sizeof *ip, source);
    return source;
}

static struct source *insert_source(struct account *account, const struct ip *ip) {
    cleanup_free struct source *source = calloc(1, sizeof *source);
    if (!source)
        return NULL;
    source->ip = *ip;
    HASH_ADD(hh, account->sources, ip, sizeof source->ip, source);
    return hash_added(source) ? take_pointer(source) : NULL;
}

int account_add_source(struct account *account, const struct ip *ip, unsigned limit) {
    pthread_mutex_lock(&account->sources_lock);
    struct source *source = find_source(account, ip);
    if (!source)
        source = insert_source(account, ip);
    const bool has_room = source && source->connections < limit;
    if (has_room)
        source->connections++;
    pthread_mutex_unlock(&account->sources_lock);
    if (!source)
        return -ENOMEM;
    return has_room ? 0 : -EBUSY;
}

void account_remove_source(struct account *account, const struct ip *ip) {
    pthread_mutex_lock(&account->sources_lock);
    struct source *source = find_source(account, ip);
    if (--source->connections == 0) {
        HASH_DEL(account->sources, source);
        free(source);
    }
    pthread_mutex_unlock(&account->sources_lock);
}
