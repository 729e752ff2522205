#include "net/hosts_file.h"

#include <ctype.h>
#include <netdb.h>
#include <string.h>

#include "base/hash.h"

#define BLANKS " \t\r"

struct hosts_entry {
    UT_hash_handle hh;
    struct ip *ips;
    size_t count;
    char name[];
};

static void free_entries(struct hosts_entry **table) {
    struct hosts_entry *entry = *table;
    HASH_CLEAR(hh, *table);
    while (entry) {
        struct hosts_entry *next = entry->hh.next;
        free(entry->ips);
        free(entry);
        entry = next;
    }
}

static int add_address(struct hosts_entry **table, char *name, const struct ip *ip) {
    size_t length = 0;
    for (; name[length]; length++)
        name[length] = (char)tolower((unsigned char)name[length]);
    struct hosts_entry *entry;
    HASH_FIND(hh, *table, name, length, entry);
    if (!entry) {
        if (!(entry = calloc(1, sizeof *entry + length + 1)))
            return -ENOMEM;
        memcpy(entry->name, name, length);
        HASH_ADD_KEYPTR(hh, *table, entry->name, length, entry);
        if (!hash_added(entry)) {
            free(entry);
            return -ENOMEM;
        }
    }
    struct ip *ips = reallocarray(entry->ips, entry->count + 1, sizeof *ips);
    if (!ips)
        return -ENOMEM;
    entry->ips = ips;
    entry->ips[entry->count++] = *ip;
    return 0;
}

static int parse(struct hosts_file *hosts) {
    cleanup(free_entries) struct hosts_entry *table = NULL;
    cleanup_free char *text = strdup(buffer_text(&hosts->file.text));
    if (!text)
        return -ENOMEM;
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        *strchrnul(line, '#') = '\0';
        char *words;
        const char *address = strtok_r(line, BLANKS, &words);
        struct ip ip;
        if (!address || ip_parse(address, &ip, NULL) < 0)
            continue;
        for (char *name; (name = strtok_r(NULL, BLANKS, &words));)
            if (add_address(&table, name, &ip) < 0)
                return -ENOMEM;
    }
    free_entries(&hosts->by_name);
    hosts->by_name = take_pointer(table);
    hosts->parsed_version = hosts->file.version;
    return 0;
}

static int append_records(struct buffer *records, const struct ip *ips, size_t count) {
    for (size_t i = 0; i < count; i++)
        buffer_append(records, &(struct dns_record){.ip = ips[i]}, sizeof(struct dns_record));
    return records->failed ? -ENOMEM : 0;
}

int hosts_file_find(struct hosts_file *hosts, const char *name, struct buffer *records) {
    int result = cached_file_refresh(&hosts->file, _PATH_HOSTS);
    if (result == 0 && hosts->parsed_version != hosts->file.version)
        result = parse(hosts);
    if (result < 0)
        return result;
    const struct hosts_entry *entry;
    HASH_FIND_STR(hosts->by_name, name, entry);
    if (entry)
        return append_records(records, entry->ips, entry->count);
    if (strcmp(name, "localhost") != 0)
        return -ENOENT;
    const struct ip loopback[] = {ip_from_v4((const uint8_t[]){127, 0, 0, 1}), {.bytes[15] = 1}};
    return append_records(records, loopback, ARRAY_SIZE(loopback));
}
