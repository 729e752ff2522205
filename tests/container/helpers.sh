# shellcheck shell=bash
# What the tests of the image are written with. A script calls isolate before anything else.

PATH=$PATH:/usr/sbin:/sbin
here=$(dirname "$(realpath "$0")")
# shellcheck source=tests/support/script.sh
source "$here/../support/script.sh"

# Where containers find the test's servers.
readonly host_address=192.0.2.1

has_cgroup_v2() {
    [[ -e /sys/fs/cgroup/cgroup.controllers ]]
}

# Where the test's cgroup goes in each hierarchy. Version 2 gives no controllers to the children of
# a cgroup that holds processes, so there it goes at the top.
parent_cgroups() {
    if has_cgroup_v2; then
        echo /sys/fs/cgroup
    else
        sed -nE 's|^[1-9][0-9]*:(name=)?([^:]+):|/sys/fs/cgroup/\2|p' /proc/self/cgroup
    fi
}

join_cgroup() {
    mkdir "$1"
    if [[ $1 = */cpuset/* ]]; then
        cat "$1/../cpuset.cpus" >"$1/cpuset.cpus"
        cat "$1/../cpuset.mems" >"$1/cpuset.mems"
    fi
    echo 0 >"$1/cgroup.procs"
}

# Leaves only the test's own cgroups in view, below a /sys that cannot be written to.
mount_sys() {
    local version=1 hierarchy folder
    ! has_cgroup_v2 || version=2
    umount --lazy /sys
    mount -t sysfs -o ro sysfs /sys
    if ((version == 2)); then
        mount -t cgroup2 cgroup2 /sys/fs/cgroup
        join_cgroup /sys/fs/cgroup/init
        return
    fi
    mount -t tmpfs tmpfs /sys/fs/cgroup
    grep -v '^0:' /proc/self/cgroup | while IFS=: read -r _ hierarchy _; do
        folder=/sys/fs/cgroup/${hierarchy#name=}
        mount --mkdir -t cgroup -o "${hierarchy/name=/none,name=}" cgroup "$folder"
        [[ $hierarchy != cpu,cpuacct ]] || ln -s "$hierarchy" /sys/fs/cgroup/cpu
    done
}

# Of the kernel's settings, only those of the test's network namespace can be written to.
protect_sysctls() {
    mount --bind /proc/sys/net /proc/sys/net
    mount --rbind /proc/sys /proc/sys
    mount -o remount,bind,ro /proc/sys
}

run_in_namespaces() {
    local cgroup
    mapfile -t cgroups < <(parent_cgroups | sed "s|\$|/culvert-test-$$|")
    work=$(mktemp -d)
    trap 'rm -rf --one-file-system "$work"; find "${cgroups[@]}" -type d -delete' EXIT
    trap 'exit 1' INT TERM # bash runs this once the namespaces have ended, so nothing is in use
    (
        for cgroup in "${cgroups[@]}"; do join_cgroup "$cgroup"; done
        work=$work exec unshare --cgroup --ipc --mount --net --uts --pid --mount-proc --kill-child "$0" "$@"
    )
}

# Runs the script again with no route out, and with its own processes, cgroups, name server and
# storage, all of which end with it. $work is a folder for its files.
isolate() {
    local folder
    ((EUID == 0)) || fail "this needs root"
    if (($$ != 1)); then
        run_in_namespaces "$@"
        exit
    fi
    mount_sys
    protect_sysctls
    for folder in /run /var/lib /var/log /var/tmp /dev/shm; do
        mkdir -p "$work$folder"
        mount --bind "$work$folder" "$folder"
    done
    hostname node
    ip link set lo up
    ip address add "$host_address/32" dev lo
    echo "nameserver $host_address" >"$work/resolv.conf"
    mount --bind "$work/resolv.conf" /etc/resolv.conf
    configure_podman
}

# Podman's defaults, but for systemd, which is not here, and limits above this process's own.
configure_podman() {
    export CONTAINERS_CONF=$work/containers.conf DISABLE_HC_SYSTEMD=true
    cat >"$CONTAINERS_CONF" <<END
[containers]
default_ulimits = ["nofile=$(ulimit -Hn):$(ulimit -Hn)", "nproc=$(ulimit -Hu):$(ulimit -Hu)"]
log_driver = "k8s-file"
[engine]
cgroup_manager = "cgroupfs"
events_logger = "file"
[network]
network_config_dir = "$work/networks"
END
}
