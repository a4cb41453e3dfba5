#!/usr/bin/env bash
# What kind.sh and tests/real/real.sh both do, on the cluster that $KUBECONFIG names.
#   steps.sh install TAG    install the chart with the image podberth:TAG, which the nodes have, and run a sample pod
#   steps.sh test [ARG...]  run tests/e2e
set -euo pipefail

install() {
    kubectl apply -f deploy/manifests/namespace.yaml
    # There are only three workers, so the recommended brake would spare none.
    helm upgrade --install podberth deploy/chart --namespace podberth --values deploy/chart/values-only-evictor.yaml \
        --set evictBrake=2 --set "image.tag=$1" --wait --timeout 5m

    # It runs from the image just loaded, so it pulls nothing.
    kubectl delete pod sample --ignore-not-found
    kubectl run sample --image "podberth:$1" \
        --overrides '{"spec": {"schedulerName": "podberth", "terminationGracePeriodSeconds": 1}}' \
        --command -- sleep infinity
    kubectl wait pod/sample --for=condition=Ready --timeout=2m
    kubectl get pod sample --output wide
    "$BIN/podberth" doctor || true # The sample runs, so any finding is about something else.
}

scale() { kubectl --namespace podberth scale deployment/podberth --replicas "$1"; }

run_tests() {
    # Each test starts a podberth of its own, with the flags that it needs. The installed one would race it.
    local policy=tests/e2e/support/no-built-in-evictions.yaml
    trap "scale 2; kubectl delete --filename $policy" EXIT
    kubectl apply --filename $policy
    scale 0
    kubectl --namespace podberth wait pods --selector app.kubernetes.io/name=podberth --for=delete --timeout=2m
    kubectl delete pod sample --ignore-not-found
    PODBERTH_TEST_KUBECONFIG=$KUBECONFIG "$BIN/pytest" tests/e2e "$@"
}

case $1 in
install) install "$2" ;;
test) run_tests "${@:2}" ;;
esac
