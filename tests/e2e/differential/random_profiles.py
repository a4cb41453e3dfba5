"""Profiles for a KubeSchedulerConfiguration: the shipped examples, and seeded random ones."""

from pathlib import Path

import yaml

from tests.e2e.differential.random_pods import HOST, NODE_LABELS, PREFERRED, REQUIRED, ZONE

EXAMPLES = Path(__file__).parents[3] / "examples" / "profiles"
RESOURCES = ["cpu", "memory", "ephemeral-storage", "example.com/gpu"]
FILTERS = ["NodeUnschedulable", "TaintToleration", "NodePorts", "NodeResourcesFit", "NodeVolumeLimits"]
SCORERS = ["TaintToleration", "NodeAffinity", "NodeResourcesFit", "NodeResourcesBalancedAllocation", "ImageLocality"]


def example(name):
    [profile] = yaml.safe_load((EXAMPLES / f"{name}.yaml").read_text())["profiles"]
    return profile | {"schedulerName": name}


def random_profile(dice, name):
    def plugins(menu, chance):
        return [
            {"name": one} | ({"weight": dice.randint(1, 9)} if dice.odds(0.7) else {})
            for one in menu
            if dice.odds(chance)
        ]

    sets = {
        "multiPoint": {"enabled": plugins(SCORERS, 0.2), "disabled": plugins(["ImageLocality", "VolumeZone"], 0.2)},
        "filter": {"enabled": plugins(FILTERS, 0.15), "disabled": plugins(FILTERS, 0.15)},
        "score": {"enabled": plugins(SCORERS, 0.4), "disabled": plugins([*SCORERS, "*"], 0.1)},
    }
    sets["score"]["enabled"] = sets["score"]["enabled"] or [{"name": "NodeResourcesFit"}]  # Or stock takes any node.
    args = {
        "NodeResourcesFit": _fit(dice),
        "NodeResourcesBalancedAllocation": {
            "resources": [{"name": one} for one in dice.sample(RESOURCES, dice.randint(1, 4))]
        },
        "NodeAffinity": {"addedAffinity": _added_affinity(dice)},
        "PodTopologySpread": {"defaultingType": "List", "defaultConstraints": _constraints(dice)},
        "InterPodAffinity": {
            "hardPodAffinityWeight": dice.randint(0, 100),
            "ignorePreferredTermsOfExistingPods": dice.odds(0.5),
        },
    }
    config = [{"name": plugin, "args": given} for plugin, given in args.items() if dice.odds(0.75)]
    return {"schedulerName": name, "plugins": sets, "pluginConfig": config}


def _fit(dice):
    strategy = {
        "type": dice.choice(["LeastAllocated", "MostAllocated", "RequestedToCapacityRatio"]),
        "resources": [
            {"name": one, "weight": dice.randint(1, 5)} for one in dice.sample(RESOURCES, dice.randint(1, 4))
        ],
    }
    if strategy["type"] == "RequestedToCapacityRatio":
        points = sorted(dice.sample(range(101), dice.randint(1, 4)))
        shape = [{"utilization": point, "score": dice.randint(0, 10)} for point in points]
        strategy["requestedToCapacityRatio"] = {"shape": shape}
    ignored = dice.choice(
        [{}, {"ignoredResources": ["example.com/gpu", "cpu"]}, {"ignoredResourceGroups": ["example.com"]}]
    )
    return {"scoringStrategy": strategy, **ignored}


def _added_affinity(dice):
    def term():
        return {"matchExpressions": [dice.requirement(NODE_LABELS, True)]}

    required = {REQUIRED: {"nodeSelectorTerms": dice.some(term, 2, 3)}} if dice.odds(0.6) else {}
    return required | {PREFERRED: dice.some(lambda: {"weight": dice.randint(1, 100), "preference": term()}, 0, 2)}


def _constraints(dice):
    return [
        {"topologyKey": key, "whenUnsatisfiable": when, "maxSkew": dice.randint(1, 3)}
        for key in (HOST, ZONE)
        for when in ("DoNotSchedule", "ScheduleAnyway")
        if dice.odds(0.5)
    ]
