# shellcheck shell=bash
# A Kubernetes cluster of one node, for a script that has called isolate. Each part logs to
# /var/log/NAME.log.

readonly api=https://${host_address:?}:6443
readonly cluster_files=/var/lib/cluster
export KUBECONFIG=$cluster_files/kubeconfig KUBECACHEDIR=$cluster_files/cache

launch() {
    "$@" &>"/var/log/$1.log" &
}

# One key serves for TLS and for service accounts, and every part is the administrator.
make_credentials() {
    local token
    token=$(openssl rand -hex 16)
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj /CN=cluster \
        -addext "subjectAltName=IP:$host_address" -keyout key.pem -out certificate.pem 2>/dev/null
    echo "$token,admin,admin,system:masters" >tokens.csv
    kubectl config set-cluster test --server "$api" --certificate-authority certificate.pem
    kubectl config set-credentials admin --token "$token"
    kubectl config set-context test --cluster test --user admin
    kubectl config use-context test
}

api_is_ready() {
    kubectl get --raw /readyz &>/dev/null
}

start_control_plane() {
    mkdir "$cluster_files"
    cd "$cluster_files" || return
    make_credentials >/dev/null
    launch etcd --data-dir etcd
    launch kube-apiserver --etcd-servers http://127.0.0.1:2379 --advertise-address "$host_address" \
        --tls-cert-file certificate.pem --tls-private-key-file key.pem --token-auth-file tokens.csv \
        --service-account-key-file certificate.pem --service-account-signing-key-file key.pem \
        --service-account-issuer "$api" --service-cluster-ip-range 203.0.113.0/24 \
        --authorization-mode RBAC --kubelet-preferred-address-types InternalIP \
        --watch-cache=false # it needs a later etcd than Debian's
    wait_until api_is_ready
    launch kube-controller-manager --kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0 \
        --flex-volume-plugin-dir "$cluster_files/plugins"
    launch kube-scheduler --kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0
}

# What holds a pod's namespaces.
make_pause_image() {
    echo 'int pause(void); int main(void) { return pause(); }' | cc -static -x c -o pause -
    tar -c pause | podman import --quiet --change 'ENTRYPOINT ["/pause"]' - localhost/pause >/dev/null
    podman save --quiet --output pause.tar localhost/pause
}

# Takes the archive of an image for the node to have.
start_runtime() {
    local image
    mkdir cni
    cat >cni/pods.conflist <<END
{"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "ptp",
  "ipam": {"type": "host-local", "subnet": "198.51.100.0/24", "routes": [{"dst": "0.0.0.0/0"}]}}]}
END
    cat >containerd.toml <<END
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/pause:latest"
restrict_oom_score_adj = true
disable_apparmor = true
cni = {bin_dir = "/usr/lib/cni", conf_dir = "$cluster_files/cni"}
END
    launch containerd --config containerd.toml
    make_pause_image
    wait_until test -S /run/containerd/containerd.sock
    for image in pause.tar "$1"; do
        ctr --namespace k8s.io images import "$image" >/dev/null
    done
}

# A kubelet insists on these values, so it is shown files that have them.
pretend_sysctls() {
    local setting
    for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
        kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
        echo "${setting#*=}" >"sysctl-${setting//\//.}"
        mount --bind "sysctl-${setting//\//.}" "/proc/sys/${setting%=*}"
    done
}

start_node() {
    start_runtime "$1"
    pretend_sysctls
    cat >kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
protectKernelDefaults: true
failSwapOn: false
oomScoreAdj: $(</proc/self/oom_score_adj)
maxOpenFiles: $(ulimit -Hn)
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 1Mi}
volumePluginDir: $cluster_files/plugins
clusterDNS: [$host_address]
clusterDomain: cluster.local
syncFrequency: 3s # how soon a ConfigMap's change reaches a pod
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
END
    launch kubelet --config kubelet.yaml --kubeconfig "$KUBECONFIG" --node-ip "$host_address"
    # Its rules lag behind the endpoints, as in a large cluster.
    launch kube-proxy --kubeconfig "$KUBECONFIG" --proxy-mode nftables --conntrack-max-per-core 0 \
        --iptables-min-sync-period 4s --oom-score-adj "$(</proc/self/oom_score_adj)"
    # The kernel looks for a route to a Service's address before the rules that replace it.
    ip link add services type bridge
    ip link set services up
    ip route add 203.0.113.0/24 dev services src "$host_address"
}

ready_addresses_of() {
    kubectl get endpointslices --selector "kubernetes.io/service-name=$1" --output json |
        jq --raw-output '.items[].endpoints[]? | select(.conditions.ready).addresses[]' | sort
}

# In place of a cluster's DNS, for one headless Service.
serve_name_of() {
    local server
    : >hosts
    launch dnsmasq --keep-in-foreground --user=root --conf-file= --no-resolv --no-hosts --local=/#/ \
        --log-facility=- --local-ttl=5 --addn-hosts="$PWD/hosts"
    server=$!
    wait_until grep -qs "read $PWD/hosts" /var/log/dnsmasq.log
    kubectl get endpointslices --watch --selector "kubernetes.io/service-name=$1" --output name |
        while read -r; do
            ready_addresses_of "$1" | sed "s/\$/ $1.default.svc.cluster.local/" >hosts.new
            mv hosts.new hosts
            kill -HUP "$server"
        done &
}
