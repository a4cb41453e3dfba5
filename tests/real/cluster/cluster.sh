#!/usr/bin/env bash
# A Kubernetes cluster with real kubelets, from ordinary packages, with no Docker and no image registry.
# It is shaped like `make kind`'s: one control-plane node, three workers, and every built-in controller.
#
#   cluster.sh up                   start it, and wait until every node is Ready
#   cluster.sh exec COMMAND...      run kubectl, helm or podberth on its network, with KUBECONFIG set
#   cluster.sh load IMAGE.tar...    import docker-archive or OCI files into every node
#   cluster.sh stop|start PART      kill -9 a part and keep it down, or let it run again. PART is etcd,
#                                   kube-apiserver, kube-controller-manager, kube-scheduler, NODE (with its
#                                   containers), NODE.kubelet, NODE.containerd or NODE.kube-proxy
#   cluster.sh cut|mend NODE        unplug the node's network cable, or plug it in
#   cluster.sh down                 stop it, and remove its cgroups and its folder
#
# `make real-up` runs this and installs podberth. Several clusters can run at once, each with its own STATE.
#
# Needs root on Linux with cgroup v1, and:
#   Debian       containerd runc containernetworking-plugins iproute2 iptables busybox-static openssl
#   conda-forge  kubernetes-server kubernetes-client etcd, on PATH
#
# All of it runs in namespaces of its own, with no route out, and in cgroups beneath the caller's. In there the
# machine's root file system, /sys and /proc/sys (bar net/) are read-only. There is no cluster DNS.
set -euo pipefail

: "${STATE:=${TMPDIR:-/tmp}/podberth-real}" # The cluster's folder. Logs are in $STATE/log.
: "${CNI_BIN:=/usr/lib/cni}"
: "${CLUSTER:=podberth}" # Nodes are named as kind names them, so deploy/examples work as written.
: "${WORKERS:=3}"
: "${CONTROLLERS:=*}"
: "${WORKLOAD_IMAGE:=nginx:1.28-alpine}" # A busybox httpd answers to this name.
: "${WAIT:=180}"                         # Seconds that each step of `up` may take.
SETTINGS=(STATE CNI_BIN CLUSTER WORKERS CONTROLLERS)

STATE=$(realpath -m "$STATE")
PKI=$STATE/pki
NET=10.200.0 # The control plane is .1, and node i is .(10+i), with its pods in 10.244.i.0/24.
SERVER=https://$NET.1:6443
PAUSE_IMAGE=registry.k8s.io/pause:3.10 # Also a busybox. The e2e tests' pods name this image.

NODES=("$CLUSTER-control-plane" "$CLUSTER-worker")
for ((i = 2; i <= WORKERS; i++)); do NODES+=("$CLUSTER-worker$i"); done

die() { echo "$*" >&2 && exit 1; }

# await WHAT COMMAND...
await() {
    local deadline=$((SECONDS + WAIT))
    until "${@:2}" >/dev/null 2>&1; do
        ((SECONDS < deadline)) || die "Gave up waiting for $1. See $STATE/log, then run \`$0 down\`."
        sleep 0.5
    done
}

HERE=$(dirname "${BASH_SOURCE[0]}")
. "$HERE/files.sh"
. "$HERE/namespaces.sh"

# The id of the `unshare` that `up` started, if it still runs.
keeper() {
    local pid
    pid=$(cat "$STATE/pid" 2>/dev/null) && grep -qsF "$STATE/cluster.sh" "/proc/$pid/cmdline" && echo "$pid"
}

inside() {
    local pid
    pid=$(keeper) || die "No cluster is running in $STATE."
    KUBECONFIG=$PKI/admin.kubeconfig KUBECACHEDIR=$STATE/cache nsenter --net="/proc/$pid/ns/net" \
        env -u HTTPS_PROXY -u https_proxy -u HTTP_PROXY -u http_proxy -u ALL_PROXY -u all_proxy "$@"
}

# The number of the node with this name.
number() {
    local i
    for i in "${!NODES[@]}"; do [[ ${NODES[i]} != "$1" ]] || { echo "$i" && return; }; done
    die "The nodes are: ${NODES[*]}"
}

up() {
    ((EUID == 0)) || die "This needs root."
    [[ $(hierarchies) == *memory* ]] || die "This needs cgroup v1."
    hash containerd ctr runc ip iptables busybox openssl etcd kubectl kubelet \
        kube-{apiserver,controller-manager,scheduler,proxy} "$CNI_BIN/bridge"
    [[ ! -e $STATE ]] || die "$STATE exists: run \`$0 down\` first."
    mkdir -m 700 "$STATE"
    mkdir "$STATE"/{pki,log,off,images}
    cp "$HERE"/*.sh "$STATE" # The cluster runs a copy, so these files can be edited meanwhile.
    make_credentials 2>"$STATE/log/openssl.log"
    make_images

    # Where the cluster's cgroups will be, as seen from out here, for `down`.
    local GROUP=podberth-real.$$ id h path name settings=()
    while IFS=: read -r id h path; do
        ((id == 0)) || echo "/sys/fs/cgroup/${h#name=}${path%/}/$GROUP"
    done </proc/self/cgroup >"$STATE/cgroups"

    for name in "${SETTINGS[@]}"; do settings+=("$name=${!name}"); done
    setsid env -i PATH="$PATH" HOME=/run GROUP="$GROUP" "${settings[@]}" \
        "${NAMESPACES[@]}" bash "$STATE/cluster.sh" _hub </dev/null >"$STATE/log/hub.log" 2>&1 &
    echo $! >"$STATE/pid"

    await "the namespaces" test -e "$STATE/hub.net"
    await "the nodes to register" inside kubectl get nodes "${NODES[@]}"
    inside kubectl label node "${NODES[0]}" node-role.kubernetes.io/control-plane= >/dev/null
    inside kubectl wait nodes --all --for=condition=Ready --timeout="${WAIT}s" >/dev/null
    await "the default service account" inside kubectl get serviceaccount default
    inside kubectl get nodes
}

# Each node's containerd listens in the node's own /run, which /proc/PID/root shows from out here.
load() {
    local name pid file
    for name in "${NODES[@]}"; do
        pid=
        while read -r pid; do
            [[ $(cat "/proc/$pid/comm" 2>/dev/null) != containerd ]] || break
        done <"$(grep /memory "$STATE/cgroups")/$name/cgroup.procs"
        [[ $pid ]] || die "$name's containerd is not running."
        for file; do nsenter --target "$pid" --mount --pid --net ctr --namespace k8s.io images import - <"$file"; done
    done
}

# Mounts, links and processes go with the namespaces. Cgroups do not.
down() {
    [[ -e $STATE/cgroups ]] || die "There is no cluster in $STATE."
    local pid group
    if pid=$(keeper); then kill -9 "$pid"; fi
    while read -r group; do
        [[ ! -d $group ]] || await "$group to empty" find "$group" -depth -type d -exec rmdir {} +
    done <"$STATE/cgroups"
    rm -rf --one-file-system "$STATE"
}

case ${1-} in
up | down) "$1" ;;
exec) inside "${@:2}" ;;
load) load "${@:2}" ;;
stop | start)
    [[ -e $STATE/log/${2-}.log ]] || die "There is no such part: ${2-}"
    if [[ $1 == stop ]]; then touch "$STATE/off/$2"; else rm -f "$STATE/off/$2"; fi
    ;;
cut | mend)
    i=$(number "${2-}")
    # Off the bridge, and not `down`: the node keeps its carrier, and its packets vanish.
    if [[ $1 == cut ]]; then inside ip link set "node$i" nomaster; else inside ip link set "node$i" master hub; fi
    ;;
_hub | _node)
    (($$ == 1)) || die "$1 is for process 1 of a new namespace."
    "${1#_}" "${@:2}"
    ;;
*) sed -n '2,/^set /{/^#/s/^# \?//p}' "${BASH_SOURCE[0]}" >&2 && exit 2 ;;
esac
