"""Disruption budgets for tests."""

from tests.e2e.support.waiting import eventually


def budget(app, **spec):
    return {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": app},
        "spec": {"selector": {"matchLabels": {"app": app}}, **spec},
    }


def protect(cluster, app, healthy, **spec):
    """Create a budget, and wait until its controller has counted `healthy` pods."""
    cluster.create(budget(app, **spec))
    budgets = cluster.resource("policy/v1", "PodDisruptionBudget")
    eventually(lambda: budgets.get(app, cluster.namespace).status.currentHealthy == healthy, f"{app} to be counted")
