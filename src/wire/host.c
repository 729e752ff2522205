#include "wire/host.h"

enum wire_result wire_copy_host(const uint8_t *raw, size_t length, char name[static HOST_MAX + 1]) {
    if (length > 0 && raw[length - 1] == '.')
        length--;
    if (length == 0 || length > HOST_MAX || raw[length - 1] == '.')
        return WIRE_INVALID;
    for (size_t i = 0; i < length; i++)
        if (raw[i] <= ' ' || raw[i] > '~')
            return WIRE_INVALID;
    for (size_t i = 0; i < length; i++)
        name[i] = (char)(raw[i] >= 'A' && raw[i] <= 'Z' ? raw[i] - 'A' + 'a' : raw[i]);
    name[length] = '\0';
    return WIRE_DONE;
}
