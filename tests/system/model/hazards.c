#include "system/model/hazards.h"

#include "support/dns.h"
#include "support/harness.h"

#define HOSTS "127.0.0.1 here.test"
#define MOST_FREE_DESCRIPTORS 24

static struct rlimit usual_limit;

void hazards_prepare(void) {
    dns_start_silent(1);
    dns_set_hosts(HOSTS);
    run_ok("mkdir %s", scratch_path("run"));

    /* The daemon raises its soft limit to the hard one, which it has from the test. */
    cr_assert_eq(getrlimit(RLIMIT_NOFILE, &usual_limit), 0);
    usual_limit.rlim_cur = usual_limit.rlim_max;
}

/* They echo, or the connect by which the daemon tests a socket file would reach the server. */
const char *hazards_listeners(bool with_new_name) {
    return format("  local: {listen: '%s', mode: echo}\n"
                  "  named: {listen: 'here.test:1000', mode: echo}\n%s",
                  unix_address("run/local"),
                  with_new_name ? "  new: {listen: 'new.test:1001', mode: echo}\n" : "");
}

/* Only the soft limit, since a hard one could not be raised again. */
static void leave_free_descriptors(const struct culvertd *daemon, rlim_t count) {
    const rlim_t limit = process_descriptors(daemon->process) + count;
    process_limit_descriptors(daemon->process, (struct rlimit){limit, usual_limit.rlim_max});
}

void hazard_begin(enum hazard hazard, const struct culvertd *daemon, uint64_t dice) {
    if (hazard == HAZARD_NO_FOLDER)
        run_ok("mv %s %s/run-%jx", scratch_path("run"), scratch_folder(), (uintmax_t)dice);
    else if (hazard == HAZARD_SILENT_DNS)
        dns_set_hosts("");
    else if (hazard == HAZARD_FEW_DESCRIPTORS)
        leave_free_descriptors(daemon, 1 + dice % MOST_FREE_DESCRIPTORS);
    else
        culvertd_signal(daemon, SIGSTOP); /* not awaited: the kernel drops one that meets an exec */
}

void hazard_end(enum hazard hazard, const struct culvertd *daemon) {
    if (hazard == HAZARD_NO_FOLDER)
        run_ok("mkdir %s", scratch_path("run"));
    else if (hazard == HAZARD_SILENT_DNS)
        dns_set_hosts(HOSTS);
    else if (hazard == HAZARD_FEW_DESCRIPTORS)
        process_limit_descriptors(daemon->process, usual_limit);
    else
        culvertd_signal(daemon, SIGCONT);
}
