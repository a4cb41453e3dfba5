"""Service accounts with the RBAC that the chart renders for a set of flags, so that no test runs podberth as admin."""

import contextlib
import functools
import itertools
import json
import secrets
from pathlib import Path

import msgspec
import yaml

from deploy.render import ChartError, render
from scheduler.cli.run import read_flags
from scheduler.kube.api import Refused
from scheduler.kube.kubeconfig import read_context
from scheduler.manifests.config import read_config
from scheduler.model.errors import UserError
from scheduler.sandbox.connection import Connection
from tests.e2e.support.waiting import eventually

RBAC = "/apis/rbac.authorization.k8s.io/v1"
COLLECTIONS = {
    "ServiceAccount": "/api/v1/namespaces/{namespace}/serviceaccounts",
    "ClusterRole": f"{RBAC}/clusterroles",
    "ClusterRoleBinding": f"{RBAC}/clusterrolebindings",
    "Role": f"{RBAC}/namespaces/{{namespace}}/roles",
    "RoleBinding": f"{RBAC}/namespaces/{{namespace}}/rolebindings",
}
DEFAULTS = read_flags([])


@functools.cache
def shipped_rbac(namespace, settings=DEFAULTS):
    """The chart's objects by kind, under a release name of their own."""
    values = {
        "schedulerName": settings.scheduler_name or "podberth",
        "evict": settings.evict,
        "preempt": settings.preempt,
    }
    release = f"podberth-{secrets.token_hex(4)}"
    text = render(values | {"respectPdb": settings.respect_pdb}, release=release, namespace=namespace)
    return {item["kind"]: item for item in yaml.safe_load_all(text) if item and item["kind"] in COLLECTIONS}


def issue_token(connection, namespace, account):
    path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token"
    return json.loads(connection.request("POST", path, {"spec": {"expirationSeconds": 86400}}))["status"]["token"]


def is_allowed(connection, user, **attributes):
    review = {"spec": {"user": user, "resourceAttributes": attributes}}
    reply = connection.request("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", review)
    return json.loads(reply)["status"]["allowed"]


def _grant(admin_kubeconfig, objects):
    """Create what `shipped_rbac` gave, and return a token once the API server honours it."""
    namespace, name = (objects["ServiceAccount"]["metadata"][field] for field in ("namespace", "name"))
    with Connection(admin_kubeconfig) as connection:
        for kind, item in objects.items():
            connection.request("POST", COLLECTIONS[kind].format(namespace=namespace), item)
        may = functools.partial(is_allowed, connection, f"system:serviceaccount:{namespace}:{name}")
        eventually(lambda: may(verb="get", resource="nodes"), "the ClusterRole to hold")
        lease = {"group": "coordination.k8s.io", "resource": "leases", "namespace": namespace}
        eventually(lambda: may(verb="create", **lease), "the Role to hold")
        return issue_token(connection, namespace, name)


def _settings_and_namespace(flags, namespace):
    """A configuration file can name the Lease, and so decides which release's Role fits."""
    settings = read_flags(flags)
    words = [word for flag in flags for word in flag.split("=", 1)]
    if "--config" not in words:
        return settings, namespace
    config = read_config(Path(words[words.index("--config") + 1]), settings.scheduler_name)
    return settings._replace(scheduler_name=config.lease_name), config.lease_namespace or namespace


class Identities:
    """Swaps a cluster's admin for a service account of the chart's, in any kubeconfig."""

    def __init__(self, folder):
        self._folder = folder
        self._numbers = itertools.count(1)
        self._admins = []
        self._tokens = {}
        self._granted = []

    def grant(self, admin_kubeconfig, objects):
        self._granted.append(objects)
        return _grant(admin_kubeconfig, objects)

    def revoke_all(self, admin_kubeconfig):
        """For a cluster that outlives the tests."""
        with Connection(admin_kubeconfig) as connection:
            for item in (item for objects in self._granted for item in objects.values()):
                path = COLLECTIONS[item["kind"]].format(namespace=item["metadata"].get("namespace"))
                with contextlib.suppress(Refused):  # It went with its namespace.
                    connection.request("DELETE", f"{path}/{item['metadata']['name']}")

    def add_cluster(self, admin_kubeconfig):
        self._admins.append((read_context([admin_kubeconfig], None).user, admin_kubeconfig))
        self.token(admin_kubeconfig)  # Now, since a test may start podberth while the API server is down.

    def token(self, admin_kubeconfig, settings=DEFAULTS, namespace="default"):
        key = (admin_kubeconfig, namespace, settings._replace(leader_elect=None))
        if key not in self._tokens:
            self._tokens[key] = self.grant(admin_kubeconfig, shipped_rbac(*key[1:]))
        return self._tokens[key]

    def restrict(self, kubeconfig, flags=()):
        """A copy of `kubeconfig` for `podberth run` with these flags. Any user but an admin is left as it is."""
        if read_flags(list(map(str, flags))).webhook:  # Outside a cluster that needs more than the chart grants.
            return kubeconfig
        try:
            context = read_context([Path(kubeconfig)], None)
        except UserError:  # A test of a bad kubeconfig.
            return kubeconfig
        admin = next((path for user, path in self._admins if user == context.user), None)
        if admin is None:
            return kubeconfig
        try:
            token = self.token(admin, *_settings_and_namespace(list(map(str, flags)), context.namespace))
        except (ChartError, UserError):  # A test of flags that podberth, too, must refuse.
            token = self.token(admin)
        cluster = msgspec.to_builtins(context.cluster)
        if context.cluster.certificate_authority:
            cluster["certificate-authority"] = str(context.cluster_folder / context.cluster.certificate_authority)
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": context.name,
            "clusters": [{"name": "c", "cluster": cluster}],
            "users": [{"name": "u", "user": {"token": token}}],
            "contexts": [
                {"name": context.name, "context": {"cluster": "c", "user": "u", "namespace": context.namespace}}
            ],
        }
        path = self._folder / f"podberth-{next(self._numbers)}.kubeconfig"
        path.write_text(json.dumps(config))
        return path
