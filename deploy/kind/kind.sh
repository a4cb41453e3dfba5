#!/usr/bin/env bash
# What `make kind`, `make kind-test`, `make dashboards` and `make kind-down` do.
set -euo pipefail
cd "$(dirname "$0")/../.."

cluster=podberth
# A kubeconfig of its own: the user's is neither read nor changed.
export KUBECONFIG=$PWD/.tools/kind.kubeconfig

up() {
    if ! docker info >/dev/null; then
        echo "kind needs a running Docker. \`make demo\` and \`make sandbox\` do not." >&2
        exit 1
    fi
    docker build --build-arg "BASE_IMAGE=$BASE_IMAGE" --tag podberth:kind .
    # Named after its content, so that a changed image is rolled out.
    tag=kind-$(docker image inspect --format '{{.Id}}' podberth:kind | cut -c 8-19)
    docker tag podberth:kind "podberth:$tag"

    mkdir -p .tools
    if kind get clusters | grep -x "$cluster" >/dev/null; then
        kind export kubeconfig --name "$cluster"
    else
        kind create cluster --name "$cluster" --config deploy/kind/cluster.yaml --wait 5m
    fi
    kubectl wait nodes --all --for=condition=Ready --timeout=5m
    kind load docker-image "podberth:$tag" --name "$cluster"

    kubectl apply -f deploy/manifests/namespace.yaml
    helm upgrade --install podberth deploy/chart --namespace podberth \
        --set evict=all --set "image.tag=$tag" --wait --timeout 5m

    # It runs from the image just loaded, so it pulls nothing.
    kubectl delete pod sample --ignore-not-found
    kubectl run sample --image "podberth:$tag" \
        --overrides '{"spec": {"schedulerName": "podberth", "terminationGracePeriodSeconds": 1}}' \
        --command -- sleep infinity
    kubectl wait pod/sample --for=condition=Ready --timeout=2m
    kubectl get pod sample --output wide
    "$BIN/podberth" doctor || true # The sample runs, so any finding is about something else.
    printf '\nTo use the cluster:\n\n  export KUBECONFIG=%q\n  alias kubectl=%q\n' "$KUBECONFIG" "$(command -v kubectl)"
}

run_tests() {
    # Each test starts a podberth of its own, with the flags that it needs. The installed one would race it.
    trap 'kubectl --namespace podberth scale deployment/podberth --replicas 2' EXIT
    kubectl --namespace podberth scale deployment/podberth --replicas 0
    kubectl --namespace podberth wait pods --selector app.kubernetes.io/name=podberth --for=delete --timeout=2m
    kubectl delete pod sample --ignore-not-found
    PODBERTH_TEST_KUBECONFIG=$KUBECONFIG "$BIN/pytest" tests/e2e "$@"
}

dashboards() {
    kubectl kustomize --load-restrictor LoadRestrictionsNone deploy/monitoring | kubectl apply -f -
    for deployment in prometheus grafana; do
        kubectl --namespace podberth rollout status "deployment/$deployment" --timeout=5m
    done
    echo "The dashboard is at http://127.0.0.1:3000 until Ctrl-C."
    kubectl --namespace podberth port-forward service/grafana 3000
}

if [[ $1 =~ ^(test|dashboards)$ && ! -s $KUBECONFIG ]]; then
    echo "There is no cluster yet: run \`make kind\` first." >&2
    exit 1
fi
tools=$("$BIN/python" -m deploy.tools kind helm kubectl)
PATH=$tools:$PATH

case $1 in
up) up ;;
test) run_tests "${@:2}" ;;
dashboards) dashboards ;;
down) kind delete cluster --name "$cluster" && rm -f "$KUBECONFIG" ;;
*) echo "usage: $0 up|test|dashboards|down" >&2 && exit 2 ;;
esac
