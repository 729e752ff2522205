#include "support/process.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <grp.h>
#include <seccomp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>

#include "support/scratch.h"
#include "support/wait.h"

#define NOBODY 65534

static struct process *processes;
static unsigned process_count;

/* For the child, which cannot talk to Criterion. */
static void must(bool worked, const char *step) {
    if (worked)
        return;
    perror(step);
    _exit(126);
}

static void redirect(int target, const char *path, int flags) {
    const int fd = open(path, flags | O_CLOEXEC, 0644);
    must(fd >= 0 && dup2(fd, target) >= 0, path);
}

static void arrange_descriptors(const struct process *process,
                                const struct process_options *options) {
    redirect(STDIN_FILENO, "/dev/null", O_RDONLY);
    redirect(STDOUT_FILENO, process->output_path, O_WRONLY | O_CREAT | O_APPEND);
    redirect(STDERR_FILENO, process->errors_path, O_WRONLY | O_CREAT | O_APPEND);
    if (options->stderr_fd)
        must(dup2(options->stderr_fd, STDERR_FILENO) >= 0, "dup2");

    /* Through high copies, since one descriptor may sit where another is to go. */
    int copies[ARRAY_SIZE(options->passed_fds)];
    const int count = ARRAY_SIZE(copies), end = FIRST_PASSED_FD + count;
    for (int i = 0; i < count; i++)
        copies[i] = options->passed_fds[i] ? fcntl(options->passed_fds[i], F_DUPFD, end) : 0;
    close_range(FIRST_PASSED_FD, end - 1, 0);
    for (int i = 0; i < count; i++)
        must(!copies[i] || dup2(copies[i], FIRST_PASSED_FD + i) >= 0, "dup2");
    closefrom(end);
}

static void reset_signals(void) {
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    for (int number = 1; number < SIGRTMIN; number++)
        signal(number, SIG_DFL);
}

static void set_limit(int resource, rlim_t limit) {
    if (limit)
        must(setrlimit(resource, &(struct rlimit){limit, limit}) == 0, "setrlimit");
}

static void become(uid_t user) {
    must(chown(scratch_folder(), user, user) == 0 && setgroups(0, NULL) == 0 && setgid(user) == 0 &&
             setuid(user) == 0,
         "giving up root");
}

static void refuse_calls(const char *const *names) {
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    for (; *names; names++) {
        const int call = seccomp_syscall_resolve_name(*names);
        must(seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), call, 0) == 0, *names);
    }
    must(seccomp_load(filter) == 0, "seccomp_load");
}

static void exec_child(const struct process *process, const struct process_options *options,
                       const char *script) {
    setpgid(0, 0);
    reset_signals();
    arrange_descriptors(process, options);
    set_limit(RLIMIT_NOFILE, options->max_descriptors);
    set_limit(RLIMIT_FSIZE, options->max_file_size);
    if (options->before_exec)
        options->before_exec();
    if (options->unprivileged && geteuid() == 0)
        become(options->user ?: NOBODY);
    prctl(PR_SET_PDEATHSIG, SIGKILL); /* after the change of user, which clears it */
    if (options->refused_calls)
        refuse_calls(options->refused_calls);
    execl("/bin/sh", "sh", "-c", script, NULL);
    must(false, "/bin/sh");
}

/* Servers and network tools live in sbin, which an ordinary user's PATH lacks. A test run that is
 * itself a service must not lend its supervisor to the daemons. ThreadSanitizer would add a second
 * to each exit. */
static char *script_for(const char *command, const char *const *environment) {
    char *script = format("PATH=$PATH:/usr/sbin:/sbin; "
                          "unset NOTIFY_SOCKET WATCHDOG_USEC WATCHDOG_PID RUNTIME_DIRECTORY; "
                          "unset container; "
                          "export TSAN_OPTIONS=\"atexit_sleep_ms=0:suppressions='" SOURCE_DIR
                          "/tests/support/tsan.supp':$TSAN_OPTIONS\"; ");
    for (; environment && *environment; environment++)
        script = format("%sexport \"%s\"; ", script, *environment);
    return format("%s%s", script, command);
}

static struct process *spawn(const struct process_options *options, const char *command) {
    struct process *process = allocate(sizeof *process);
    process_count++;
    process->command = command;
    process->output_path = format("%s/%u.out", scratch_folder(), process_count);
    process->errors_path = format("%s/%u.err", scratch_folder(), process_count);
    cleanup_free char *script = script_for(command, options->environment);

    process->pid = fork();
    if (process->pid == 0)
        exec_child(process, options, script);
    cr_assert(process->pid > 0, "fork: %s", strerror(errno));
    setpgid(process->pid, process->pid);
    process->next = processes;
    processes = process;
    return process;
}

struct process *process_start_with(const struct process_options *options, const char *command,
                                   ...) {
    return spawn(options, format("exec %s", format_arguments(command)));
}

struct process *process_start(const char *command, ...) {
    return process_start_with(&(struct process_options){0}, "%s", format_arguments(command));
}

static void reap(struct process *process, int flags) {
    int status;
    if (process->ended || waitpid(process->pid, &status, flags) != process->pid)
        return;
    process->ended = true;
    process->status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

static struct outcome outcome_of(const struct process *process) {
    return (struct outcome){process->status, file_read(process->output_path),
                            file_read(process->errors_path)};
}

/* A command may have real work to do, so only the test's own time limit bounds it. */
struct outcome run(const char *command, ...) {
    struct process *process = spawn(&(struct process_options){0}, format_arguments(command));
    while (!process->ended)
        reap(process, 0);
    return outcome_of(process);
}

const char *run_ok(const char *command, ...) {
    const char *line = format_arguments(command);
    const struct outcome outcome = run("%s", line);
    cr_assert(outcome.status == 0, "`%s` exited with %d:\n%s%s", line, outcome.status,
              outcome.output, outcome.errors);
    return outcome.output;
}

bool process_running(struct process *process) {
    reap(process, WNOHANG);
    return !process->ended;
}

void process_signal(struct process *process, int signal) {
    cr_assert(process_running(process), "`%s` had ended, with %d", process->command,
              process->status);
    kill(process->pid, signal);
}

struct outcome process_wait(struct process *process) {
    eventually_or(!process_running(process), "`%s` did not end", process->command);
    return outcome_of(process);
}

void process_kill(struct process *process) {
    if (process->ended)
        return;
    kill(-process->pid, SIGKILL);
    reap(process, 0);
}

void process_kill_all(void) {
    for (struct process *process = processes; process; process = process->next)
        process_kill(process);
}

void process_freeze(struct process *process) {
    process_signal(process, SIGSTOP);
    siginfo_t info;
    cr_assert(waitid(P_PID, process->pid, &info, WSTOPPED) == 0, "waitid: %s", strerror(errno));
}

size_t process_descriptors_to(const struct process *process, const char *part) {
    cleanup_free char *pattern = format("/proc/%d/fd/*", process->pid);
    cleanup(globfree) glob_t found = {0};
    cr_assert(glob(pattern, GLOB_NOSORT, NULL, &found) == 0, "cannot list %s", pattern);
    size_t count = 0;
    for (size_t i = 0; i < found.gl_pathc; i++) {
        char target[256] = "";
        count += readlink(found.gl_pathv[i], target, sizeof target - 1) > 0 && strstr(target, part);
    }
    return count;
}

size_t process_descriptors(const struct process *process) {
    return process_descriptors_to(process, "");
}

struct rlimit process_limit_descriptors(const struct process *process, struct rlimit limit) {
    struct rlimit before;
    cr_assert(prlimit(process->pid, RLIMIT_NOFILE, &limit, &before) == 0, "prlimit: %s",
              strerror(errno));
    return before;
}

double process_cpu_seconds(const struct process *process) {
    clockid_t clock;
    struct timespec used = {0};
    cr_assert(clock_getcpuclockid(process->pid, &clock) == 0 && clock_gettime(clock, &used) == 0,
              "cannot read the CPU clock of `%s`", process->command);
    return used.tv_sec + used.tv_nsec / 1e9;
}

long process_status_value(const struct process *process, const char *field) {
    cleanup_free char *path = format("/proc/%d/status", process->pid);
    cleanup_free char *status = file_read(path);
    cleanup_free char *label = format("\n%s:", field);
    const char *line = strstr(status, label);
    cr_assert(line, "%s has no %s", path, field);
    return strtol(line + strlen(label), NULL, 10);
}
