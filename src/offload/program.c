#include "offload/program.h"

#include <string.h>

#ifdef HAVE_BPF

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <sys/utsname.h>

#include "base/capabilities.h"

/* BPF_TCX_INGRESS, which BPF_TCX_EGRESS follows. Headers before Linux 6.6 lack the names. */
#define TCX_INGRESS 46

__asm__(".pushsection .rodata\n"
        ".balign 8\n"
        "program_object: .incbin \"src/offload/bpf/hooks.o\"\n"
        "program_object_end:\n"
        ".popsection");
extern const char program_object[], program_object_end[];

static const char *const map_names[MAP_COUNT] = {"records", "buckets", "events", "locks"};
static const char *const hook_names[HOOK_COUNT] = {"ingress", "egress"};

int program_attach(const struct program *program, enum hook hook, unsigned ifindex) {
    return bpf_link_create(program->hooks[hook], (int)ifindex, TCX_INGRESS + hook, NULL);
}

/* A kernel that knows the hook goes on to look for the interface, and there is none of index 0. */
static int check_kernel(struct buffer *errors) {
    const struct bpf_insn nothing[] = {{.code = BPF_ALU64 | BPF_MOV | BPF_K},
                                       {.code = BPF_JMP | BPF_EXIT}};
    cleanup_close int fd =
        bpf_prog_load(BPF_PROG_TYPE_SCHED_CLS, NULL, "MIT", nothing, ARRAY_SIZE(nothing), NULL);
    if (fd < 0)
        return buffer_fail(errors, fd, "the kernel refuses to load BPF programs: %s",
                           strerror(-fd));
    struct utsname system = {0};
    uname(&system);
    if (program_attach(&(struct program){.hooks = {fd}}, HOOK_INGRESS, 0) == -ENODEV)
        return 0;
    return buffer_fail(errors, -EOPNOTSUPP,
                       "it takes the tcx hooks of Linux 6.6 or later, which Linux %s lacks",
                       system.release);
}

static int configure(struct bpf_object *object, const struct offload_parameters *parameters,
                     const int *maps) {
    int result = bpf_map__set_initial_value(bpf_object__find_map_by_name(object, ".rodata"),
                                            parameters, sizeof *parameters);
    for (enum map_id id = 0; id < MAP_COUNT && result == 0; id++) {
        struct bpf_map *map = bpf_object__find_map_by_name(object, map_names[id]);
        if (maps)
            result = bpf_map__reuse_fd(map, maps[id]);
        else if (id == MAP_RECORDS || id == MAP_BUCKETS)
            result = bpf_map__set_max_entries(map, id == MAP_RECORDS ? parameters->capacity
                                                                     : parameters->bucket_count);
    }
    return result;
}

int program_load(struct program *program, const struct offload_parameters *parameters,
                 const int *maps, struct buffer *errors) {
    int result = check_kernel(errors);
    if (result < 0)
        return result;
    struct bpf_object *object = bpf_object__open_mem(
        program_object, (size_t)(program_object_end - program_object),
        &(struct bpf_object_open_opts){.sz = sizeof(struct bpf_object_open_opts),
                                       .object_name = "culvert"});
    result = object ? configure(object, parameters, maps) ?: bpf_object__load(object) : -errno;
    for (enum hook hook = 0; hook < HOOK_COUNT && result == 0; hook++)
        program->hooks[hook] =
            dup(bpf_program__fd(bpf_object__find_program_by_name(object, hook_names[hook])));
    for (enum map_id id = 0; id < MAP_COUNT && result == 0; id++)
        program->maps[id] = dup(bpf_object__find_map_fd_by_name(object, map_names[id]));
    bpf_object__close(object);
    return result == 0 ? 0
                       : buffer_fail(errors, result, "the kernel refused the BPF program: %s",
                                     result == -EACCES && capabilities_lack_perfmon()
                                         ? "it also takes CAP_PERFMON"
                                         : strerror(-result));
}

#else

int program_load(struct program *program, const struct offload_parameters *parameters,
                 const int *maps, struct buffer *errors) {
    (void)program, (void)parameters, (void)maps;
    return buffer_fail(errors, -EOPNOTSUPP, "this culvertd was built without clang or libbpf");
}

int program_attach(const struct program *program, enum hook hook, unsigned ifindex) {
    (void)program, (void)hook, (void)ifindex;
    return -EOPNOTSUPP;
}

#endif
