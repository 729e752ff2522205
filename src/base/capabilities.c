#include "base/capabilities.h"

#include <errno.h>
#include <linux/capability.h>
#include <sys/syscall.h>

#include "base/util.h"

struct capabilities {
    struct __user_cap_header_struct header;
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];
};

/* All are clear if the kernel cannot be asked. */
static struct capabilities get_capabilities(void) {
    struct capabilities held = {.header.version = _LINUX_CAPABILITY_VERSION_3};
    syscall(SYS_capget, &held.header, held.sets);
    return held;
}

static bool has(const struct capabilities *held, unsigned capability) {
    return held->sets[CAP_TO_INDEX(capability)].effective & CAP_TO_MASK(capability);
}

const char *capabilities_missing_for_bpf(void) {
    const struct capabilities held = get_capabilities();
    const bool can_load = has(&held, CAP_BPF) || has(&held, CAP_SYS_ADMIN);
    if (has(&held, CAP_NET_ADMIN))
        return can_load ? NULL : "CAP_BPF";
    return can_load ? "CAP_NET_ADMIN" : "CAP_BPF and CAP_NET_ADMIN";
}

bool capabilities_lack_perfmon(void) {
    const struct capabilities held = get_capabilities();
    return !has(&held, CAP_PERFMON) && !has(&held, CAP_SYS_ADMIN);
}

int capabilities_drop_bpf(void) {
    static const unsigned dropped[] = {CAP_BPF, CAP_PERFMON, CAP_NET_ADMIN, CAP_SYS_ADMIN};
    if (capabilities_missing_for_bpf())
        return 0;
    struct capabilities held = get_capabilities();
    for (size_t i = 0; i < ARRAY_SIZE(dropped); i++) {
        struct __user_cap_data_struct *set = &held.sets[CAP_TO_INDEX(dropped[i])];
        set->effective &= ~CAP_TO_MASK(dropped[i]);
        set->permitted &= ~CAP_TO_MASK(dropped[i]);
        set->inheritable &= ~CAP_TO_MASK(dropped[i]);
    }
    return syscall(SYS_capset, &held.header, held.sets) < 0 ? -errno : 0;
}
