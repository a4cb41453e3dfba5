# Part of cluster.sh: what runs inside the namespaces of the control plane and of each node.

# supervise PART COMMAND...: keeps COMMAND running, as systemd would, except while $STATE/off/PART exists.
supervise() {
    local flag=$STATE/off/$1 pid
    exec >>"$STATE/log/$1.log" 2>&1
    while :; do
        if [[ ! -e $flag ]]; then
            "${@:2}" &
            pid=$!
            while [[ -d /proc/$pid && ! -e $flag ]]; do sleep 1; done
            [[ ! -d /proc/$pid ]] || kill -9 "$pid" || true
            wait "$pid" || true
        fi
        sleep 1
    done
}

# Only hierarchies that the machine already has: to mount any other would create it machine-wide.
hierarchies() { awk -F: '$1 != 0 { print $2 }' /proc/self/cgroup; }

# Gives new namespaces their own /sys and cgroup mounts, and puts machine-wide kernel settings out of reach.
seal() {
    mount --bind /proc/sys /proc/sys
    mount --bind /proc/sys/net /proc/sys/net
    mount -o remount,bind,ro /proc/sys
    umount --lazy /sys # Not just covered: runc and the kubelet look for cgroups in the mount table.
    mount -t sysfs -o ro sysfs /sys
    mount -t tmpfs -o mode=755 tmpfs /sys/fs/cgroup
    local h
    for h in $(hierarchies); do
        mkdir "/sys/fs/cgroup/${h#name=}"
        mount -t cgroup -o "${h/#name=/none,name=}" cgroup "/sys/fs/cgroup/${h#name=}"
    done
    ip link set lo up
    echo 1 >/proc/sys/net/ipv4/ip_forward
}

# join_cgroup PATH: makes a child group in every hierarchy, and moves this shell into it.
join_cgroup() {
    local h group
    for h in $(hierarchies); do
        group=/sys/fs/cgroup/${h#name=}/$1
        mkdir -p "$group"
        if [[ $h == cpuset ]]; then # A new cpuset is empty, and takes no process.
            cat "$group/../cpuset.cpus" >"$group/cpuset.cpus"
            cat "$group/../cpuset.mems" >"$group/cpuset.mems"
        fi
        echo "$BASHPID" >"$group/cgroup.procs"
    done
}

NAMESPACES=(unshare --net --mount --pid --cgroup --uts --ipc --fork --kill-child --mount-proc)

# Process 1 of the outer namespaces: the bridge, the control plane and the nodes.
hub() {
    seal
    join_cgroup "$GROUP"
    mount --bind "$STATE" "$STATE"
    mount -t tmpfs -o mode=755 tmpfs /run
    # No name resolves, so the pull of an image that was not loaded fails at once.
    echo "nameserver 127.0.0.1" >"$STATE/resolv.conf"
    echo "127.0.0.1 localhost" >"$STATE/hosts"
    [[ ! -e /etc/resolv.conf ]] || mount --bind "$STATE/resolv.conf" /etc/resolv.conf
    mount --bind "$STATE/hosts" /etc/hosts
    mount -o remount,bind,ro / # With `bind`, this namespace's mount alone.

    # A bridge otherwise takes the lowest address among its ports, which changes as nodes come and go.
    ip link add hub address 02:00:00:00:00:01 type bridge
    ip address add "$NET.1/24" dev hub
    ip link set hub up
    ip route add 10.96.0.0/16 via "$NET.10" # As on kind, the API server reaches Services through its node's kube-proxy.
    touch "$STATE/hub.net"
    mount --bind /proc/self/ns/net "$STATE/hub.net"

    supervise etcd etcd --data-dir "$STATE/etcd" --listen-client-urls http://127.0.0.1:2379 \
        --advertise-client-urls http://127.0.0.1:2379 --listen-peer-urls http://127.0.0.1:2380 &
    supervise kube-apiserver kube-apiserver --etcd-servers http://127.0.0.1:2379 --advertise-address "$NET.1" \
        --tls-cert-file "$PKI/apiserver.crt" --tls-private-key-file "$PKI/apiserver.key" --client-ca-file "$PKI/ca.crt" \
        --authorization-mode Node,RBAC --enable-admission-plugins NodeRestriction --allow-privileged \
        --service-cluster-ip-range 10.96.0.0/16 --service-account-issuer https://kubernetes.default.svc \
        --service-account-key-file "$PKI/tokens.key" --service-account-signing-key-file "$PKI/tokens.key" \
        --kubelet-client-certificate "$PKI/admin.crt" --kubelet-client-key "$PKI/admin.key" \
        --kubelet-preferred-address-types InternalIP &
    await "the API server" kubectl --kubeconfig "$PKI/admin.kubeconfig" get --raw /readyz
    supervise kube-controller-manager kube-controller-manager --kubeconfig "$PKI/kube-controller-manager.kubeconfig" \
        --controllers "$CONTROLLERS" --use-service-account-credentials --root-ca-file "$PKI/ca.crt" \
        --service-account-private-key-file "$PKI/tokens.key" --flex-volume-plugin-dir /run/flex \
        --leader-elect=false --secure-port 0 &
    supervise kube-scheduler kube-scheduler --kubeconfig "$PKI/kube-scheduler.kubeconfig" \
        --leader-elect=false --secure-port 0 &

    local i
    for i in "${!NODES[@]}"; do
        ip route add "10.244.$i.0/24" via "$NET.$((10 + i))"
        supervise "${NODES[i]}" boot "$i" &
    done
    wait
}

# A cgroup namespace for each node, so that each kubelet has a /kubepods of its own.
boot() {
    join_cgroup "$GROUP/${NODES[$1]}"
    exec "${NAMESPACES[@]}" bash "$STATE/cluster.sh" _node "$1"
}

# Process 1 of node $1.
node() {
    local i=$1 name=${NODES[$1]} address=$NET.$((10 + $1)) other file
    local home=$STATE/nodes/$name taints=[]
    seal
    hostname "$name"
    mkdir -p "$home"/{lib,log,cni,manifests}
    mount --bind "$home/lib" /var/lib
    mount --bind "$home/log" /var/log
    mount -t tmpfs -o mode=755 tmpfs /run
    # The kubelet exits unless it can have these values. It gets plain files, and the kernel keeps its own.
    for other in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
        kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
        file=$(mktemp -p /run)
        echo "${other#*=}" >"$file"
        mount --bind "$file" "/proc/sys/${other%=*}"
    done
    mount --make-rshared /
    export TMPDIR=/run

    ip link add eth0 address "$(printf 02:00:00:00:01:%02x "$i")" type veth peer name "node$i" netns "$STATE/hub.net"
    nsenter --net="$STATE/hub.net" ip link set "node$i" master hub up
    ip address add "$address/24" dev eth0
    ip link set eth0 up
    ip route add 10.96.0.0/16 dev eth0 # There is no default route, and a Service's address needs one to reach the NAT.
    for other in "${!NODES[@]}"; do
        ((other == i)) || ip route add "10.244.$other.0/24" via "$NET.$((10 + other))"
    done

    cat >"$home/cni/pods.conflist" <<END
{"cniVersion": "1.0.0", "name": "pods", "plugins": [
  {"type": "bridge", "bridge": "cni0", "isDefaultGateway": true, "hairpinMode": true,
   "ipam": {"type": "host-local", "dataDir": "/run/cni-ipam", "ranges": [[{"subnet": "10.244.$i.0/24"}]]}},
  {"type": "portmap", "capabilities": {"portMappings": true}}]}
END
    cat >"$home/containerd.toml" <<END
version = 2
# The first would write to /opt, and the second would run modprobe.
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "$PAUSE_IMAGE"
restrict_oom_score_adj = true # Ask for no better OOM score than the caller has.
disable_apparmor = true
cni = {bin_dir = "$CNI_BIN", conf_dir = "$home/cni"}
END
    ((i > 0)) || taints='[{key: node-role.kubernetes.io/control-plane, effect: NoSchedule}]'
    cat >"$home/kubelet.yaml" <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
authentication: {x509: {clientCAFile: "$PKI/ca.crt"}}
registerWithTaints: $taints
cgroupDriver: cgroupfs
staticPodPath: $home/manifests
oomScoreAdj: 0
resolvConf: ""
volumePluginDir: /var/lib/kubelet/volume-plugins
# As on kind: the machine's disk and swap are not the cluster's concern.
failSwapOn: false
imageGCHighThresholdPercent: 100
evictionHard: {nodefs.available: 0%, nodefs.inodesFree: 0%, imagefs.available: 0%}
END

    supervise "$name.containerd" containerd --config "$home/containerd.toml" &
    await containerd ctr version
    for other in pause workload; do ctr --namespace k8s.io images import "$STATE/images/$other.tar"; done
    supervise "$name.kubelet" kubelet --config "$home/kubelet.yaml" --kubeconfig "$PKI/$name.kubeconfig" \
        --node-ip "$address" &
    # The zeros leave the machine's conntrack settings alone.
    supervise "$name.kube-proxy" kube-proxy --kubeconfig "$PKI/kube-proxy.kubeconfig" --cluster-cidr 10.244.0.0/16 \
        --oom-score-adj 0 --conntrack-max-per-core 0 --conntrack-tcp-timeout-established 0 \
        --conntrack-tcp-timeout-close-wait 0 &
    wait
}
