#!/usr/bin/env bash
# What `make real-up`, `make real-test` and `make real-down` do.
set -euo pipefail
cd "$(dirname "$0")/../.."

export STATE=$PWD/.tools/real
cluster=tests/real/cluster/cluster.sh
debian_packages=(buildah busybox-static containerd containernetworking-plugins debootstrap iproute2 iptables openssl runc)

install_packages() {
    local missing
    missing=$(dpkg-query --show --showformat '${db:Status-Status} ${Package}\n' | sed -n 's/^installed //p' |
        sort | comm -13 - <(printf '%s\n' "${debian_packages[@]}" | sort))
    if [[ $missing ]]; then
        apt-get update -qq
        # Debian's containerd conflicts with Docker's own, which must not be removed unasked.
        xargs apt-get install --yes --no-install-recommends --no-remove <<<"$missing"
    fi
}

# build_image FOLDER TAG: of the sources there, into .tools/TAG.tar.
build_image() {
    local archive=.tools/$2.tar
    [[ ! -e $archive ]] || return 0
    rm -f ".tools/${2%%-*}"-*.tar*
    "$1/deploy/build-without-docker.sh" "localhost/podberth:$2"
    buildah push "localhost/podberth:$2" "docker-archive:$archive.part:podberth:$2"
    buildah rmi "localhost/podberth:$2"
    mv "$archive.part" "$archive"
}

# A test upgrades from the last release, with its own chart and image.
load_last_release() {
    export LAST_RELEASE=2a17b43
    mkdir -p ".tools/$LAST_RELEASE"
    git archive "$LAST_RELEASE" | tar --extract --directory ".tools/$LAST_RELEASE"
    build_image ".tools/$LAST_RELEASE" "release-$LAST_RELEASE"
    $cluster load ".tools/release-$LAST_RELEASE.tar"
}

up() {
    [[ -e $STATE ]] || $cluster up
    $cluster load ".tools/$tag.tar"
    $cluster exec deploy/kind/steps.sh install "$tag"
}

run_tests() {
    [[ -e $STATE ]] || trap '$cluster down' EXIT
    up
    $cluster exec kubectl delete pod sample # A test that evicted it would count against the brake.
    local status=0
    if [[ ${SUITES:=e2e real} == *e2e* ]]; then $cluster exec deploy/kind/steps.sh test "$@" || status=$?; fi
    if [[ $SUITES == *real* ]]; then
        load_last_release
        $cluster exec env "PODBERTH_TEST_KUBECONFIG=$STATE/pki/admin.kubeconfig" "$BIN/pytest" tests/real "$@" || status=$?
    fi
    return "$status"
}

if ((EUID != 0)) || ! hash apt-get; then
    echo "Real nodes need root, on Debian or Ubuntu. \`make kind\` needs only Docker." >&2
    exit 1
fi
if [[ $1 == down ]]; then exec $cluster down; fi

mkdir -p .tools
install_packages
# The cluster's network has no way out, so whatever a test would fetch is fetched now.
servers=$("$BIN/python" -c 'from scheduler.sandbox.programs import kubernetes_programs; print(kubernetes_programs())')
tools=$("$BIN/python" -m deploy.tools helm prometheus)
PATH=$servers:$PATH:$tools
# The tag follows the sources, so that only a changed image is built and rolled out.
tag=real-$(find Dockerfile pyproject.toml requirements/image.txt scheduler -type f ! -name '*.pyc' | sort |
    xargs sha256sum | sha256sum | cut -c -12)
build_image . "$tag"

case $1 in
up) up && printf '\nTo use the cluster:\n\n  STATE=%q %s exec kubectl get pods -A\n' "$STATE" "$cluster" ;;
test) run_tests "${@:2}" ;;
esac
