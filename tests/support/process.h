/* Other programs. Each gets default signal handling and dies with the test at the latest. */
#pragma once

#include <sys/resource.h>
#include <sys/types.h>

#include "base/util.h"

#define CULVERTD BUILD_DIR "/src/culvertd"
#define CULVERTCTL BUILD_DIR "/src/culvertctl"

#define FIRST_PASSED_FD 3

/* A list that ends in NULL. */
#define STRINGS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* Zero leaves a setting as it is. */
struct process_options {
    const char *const *environment; /* STRINGS("NAME=value", ...), added to the test's own */
    rlim_t max_descriptors;         /* soft and hard limit */
    rlim_t max_file_size;
    bool unprivileged; /* if the test is root: as nobody, who gets the scratch folder */
    uid_t user;        /* with `unprivileged`: instead of nobody */
    const char *const *refused_calls; /* STRINGS("io_uring_setup"): seccomp answers EPERM */
    int stderr_fd;                    /* instead of the file at `errors_path` */
    int passed_fds[64];               /* become descriptors 3, 4, ...; 0 leaves a gap */
    void (*before_exec)(void);        /* runs in the child, before it gives up root */
};

struct process {
    pid_t pid;
    const char *command;
    const char *output_path;
    const char *errors_path;
    bool ended;
    int status; /* once ended: the exit status, or 128 plus the signal */
    struct process *next;
};

struct outcome {
    int status;
    const char *output;
    const char *errors;
};

/* Runs a shell command line to its end. `run_ok` demands status 0 and returns the output. */
printf_like(1, 2) struct outcome run(const char *command, ...);
printf_like(1, 2) const char *run_ok(const char *command, ...);

/* Starts one program, written as for the shell; `pid` is that program's own. */
printf_like(1, 2) struct process *process_start(const char *command, ...);
printf_like(2, 3) struct process *process_start_with(const struct process_options *options,
                                                     const char *command, ...);

bool process_running(struct process *process);
void process_signal(struct process *process, int signal);
struct outcome process_wait(struct process *process);

/* SIGKILL to the program and its children, then waits for it. */
void process_kill(struct process *process);
void process_kill_all(void);

/* Returns once every thread has stopped. SIGCONT undoes it. */
void process_freeze(struct process *process);

/* How many it has open: all, or those whose target (see /proc/PID/fd) contains `part`. */
size_t process_descriptors(const struct process *process);
size_t process_descriptors_to(const struct process *process, const char *part);

/* Sets its limits on descriptors from outside, and returns those that it had. */
struct rlimit process_limit_descriptors(const struct process *process, struct rlimit limit);

double process_cpu_seconds(const struct process *process);

/* A number from /proc/PID/status, such as "Threads" or "RssAnon" (in KiB). */
long process_status_value(const struct process *process, const char *field);
