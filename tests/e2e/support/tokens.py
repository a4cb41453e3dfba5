"""Real tokens that can be revoked, and an exec plugin that hands out what a test tells it to."""

import json
import secrets

import pytest

ACCOUNTS = "/api/v1/namespaces/{}/serviceaccounts"
EXEC_API = "client.authentication.k8s.io/v1"


class Account:
    """A service account that may do anything. Each of its tokens is tied to a Secret, and dies with it."""

    def __init__(self, cluster):
        if not cluster.plane:
            pytest.skip("needs the sandbox")
        self._cluster = cluster
        self._secrets = {}
        self._name = f"account-{secrets.token_hex(4)}"
        self.user = f"system:serviceaccount:{cluster.namespace}:{self._name}"
        named = {"metadata": {"name": self._name}}
        cluster.create(named | {"apiVersion": "v1", "kind": "ServiceAccount"})
        binding = {
            "apiVersion": "rbac.authorization.k8s.io/v1",
            "kind": "ClusterRoleBinding",
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"},
            "subjects": [{"kind": "ServiceAccount", "name": self._name, "namespace": cluster.namespace}],
        }
        cluster.create(named | binding)

    def issue(self):
        cluster, secret = self._cluster, {"apiVersion": "v1", "kind": "Secret"}
        name = cluster.create(secret | {"metadata": {"generateName": "token-"}}).metadata.name
        path = f"{ACCOUNTS.format(cluster.namespace)}/{self._name}/token"
        reply = cluster.plane.connection.request("POST", path, {"spec": {"boundObjectRef": secret | {"name": name}}})
        token = json.loads(reply)["status"]["token"]
        self._secrets[token] = name
        return token

    def revoke(self, token):
        """The server may honour it for 10 s more, if it has been used."""
        self._cluster.core.delete_namespaced_secret(self._secrets[token], self._cluster.namespace)


class Plugin:
    def __init__(self, folder):
        stem = folder / f"plugin-{secrets.token_hex(4)}"
        self._answer, self._calls = stem.with_suffix(".json"), stem.with_suffix(".calls")
        self._calls.touch()
        script = 'echo "$KUBERNETES_EXEC_INFO" >> "$1"; cat "$2"'
        arguments = ["-c", script, "plugin", str(self._calls), str(self._answer)]
        self.user = {"exec": {"apiVersion": EXEC_API, "command": "sh", "args": arguments, "interactiveMode": "Never"}}

    def hand_out(self, **status):
        draft = self._answer.with_suffix(".draft")
        draft.write_text(json.dumps({"apiVersion": EXEC_API, "kind": "ExecCredential", "status": status}))
        draft.replace(self._answer)

    def fail(self):
        self._answer.unlink()

    @property
    def calls(self):
        """What each run was told."""
        return [json.loads(line) for line in self._calls.read_text().splitlines()]
