#include "support/sshd.h"

#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "support/scratch.h"
#include "support/sockets.h"

/* As root, sshd wants this folder, which only its service makes. */
static void provide_privilege_separation_folder(void) {
    if (geteuid() == 0 && access("/run/sshd", F_OK) != 0 &&
        (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0 ||
         mount("tmpfs", "/run", "tmpfs", 0, NULL) < 0 || mkdir("/run/sshd", 0755) < 0))
        perror("making /run/sshd");
}

/* The accounts are the test's own, since a real one may be closed to logins. */
struct process *sshd_start(const char *address, const char *key) {
    const char *users = file_write(
        scratch_path("passwd"), "guest:x:%d:%d::/:/bin/false\nsshd:x:65533:65533::/:/bin/false\n",
        geteuid(), getegid());
    const struct process_options options = {
        .environment = STRINGS("LD_PRELOAD=libnss_wrapper.so", "NSS_WRAPPER_GROUP=/etc/group",
                               format("NSS_WRAPPER_PASSWD=%s", users)),
        .before_exec = provide_privilege_separation_folder,
    };
    struct process *sshd = process_start_with(
        &options,
        "/usr/sbin/sshd -D -e -f /dev/null -h %s -o ListenAddress=%s -o AuthorizedKeysFile=%s.pub "
        "-o StrictModes=no -o PidFile=none -o AuthenticationMethods=publickey -o PermitUserRC=no",
        key, address, key);
    wait_until_listening(address);
    return sshd;
}

struct process *ssh_tunnel_start(const char *address, const char *key, const char *tunnel,
                                 const char *target) {
    struct process *ssh =
        process_start("ssh -F none -N -i %s -o IdentityAgent=none -o BatchMode=yes "
                      "-o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null "
                      "-L %s:%s ssh://guest@%s",
                      key, tunnel, target, address);
    wait_until_listening(tunnel);
    return ssh;
}
