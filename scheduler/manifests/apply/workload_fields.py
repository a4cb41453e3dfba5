"""The fields of each kind's spec that podberth knows, and what the API server demands of them."""

import re
from typing import Any

from scheduler.manifests.apply.container_fields import COUNT, DNS_LABEL, choice
from scheduler.manifests.apply.known_fields import Each, Known, one_field, rule
from scheduler.manifests.apply.limit_fields import AUTOSCALER_SPEC, BUDGET_SPEC, QUOTA_SPEC
from scheduler.manifests.apply.pod_fields import CLAIM_SPEC, METADATA, POD_SPEC, TEMPLATE
from scheduler.manifests.checks import (
    Check,
    Invalid,
    anything,
    boolean,
    integer,
    label_key,
    one_of,
    shown,
    spelled,
    text,
)
from scheduler.manifests.defaults import Document, containers_of, value_at

_CRON_WORD = re.compile(r"@(yearly|annually|monthly|weekly|daily|midnight|hourly|every [0-9a-z.]+)")
_CRON_RANGE = re.compile(r"(?:[*?]|(?:([0-9]{1,2})|[a-zA-Z]{3})(?:-(?:([0-9]{1,2})|[a-zA-Z]{3}))?)(?:/0*[1-9][0-9]*)?")
_CRON_BOUNDS = ((0, 59), (0, 23), (1, 31), (1, 12), (0, 6))


def _schedule(value: Any) -> None:
    def is_within(part: str, least: int, most: int) -> bool:
        found = _CRON_RANGE.fullmatch(part)
        return found is not None and all(least <= int(number) <= most for number in found.groups() if number)

    text(value)
    columns = value.split()
    is_table = len(columns) == len(_CRON_BOUNDS) and all(
        is_within(part, *bounds)
        for column, bounds in zip(columns, _CRON_BOUNDS, strict=True)
        for part in column.split(",")
    )
    if not (is_table or _CRON_WORD.fullmatch(value)):
        raise Invalid(f"{shown(value)} is not a schedule")


def _long_running(checked: dict[str, Check], *rules: Check, modelled: str) -> Known:
    return Known(
        {"template": TEMPLATE, "minReadySeconds": COUNT, **checked},
        rule(
            "template.spec.restartPolicy",
            "must be Always",
            lambda it: (value_at(it, "template.spec.restartPolicy") or "Always") != "Always",
        ),
        rule(
            "template.spec.activeDeadlineSeconds",
            "cannot be set in this kind",
            lambda it: value_at(it, "template.spec.activeDeadlineSeconds"),
        ),
        *rules,
        modelled=f"selector {modelled}",
    )


def _strategy(other_type: str, amounts: str) -> Known:
    return Known({"type": choice("RollingUpdate", other_type), "rollingUpdate": Known({}, modelled=amounts)})


def _rules_name_containers(job: Document) -> None:
    names = {None, *(container["name"] for _, container in containers_of(job["template"]["spec"]))}
    if any(
        value_at(it, "onExitCodes.containerName") not in names for it in value_at(job, "podFailurePolicy.rules") or ()
    ):
        raise Invalid("names a container that the pod does not have", "podFailurePolicy.rules")


_FAILURE_RULE = Known(
    {
        "action": one_of("FailJob", "FailIndex", "Ignore", "Count"),
        "onPodConditions": Each(Known({"type": label_key, "status": choice("True", "False", "Unknown")})),
        "onExitCodes": Known(
            {"containerName": text, "operator": one_of("In", "NotIn"), "values": anything},
            required=["operator", "values"],
        ),
    },
    one_field("action"),
    required=["action"],
)
_JOB = Known(
    {
        **dict.fromkeys(("backoffLimit", "backoffLimitPerIndex", "ttlSecondsAfterFinished"), COUNT),
        "activeDeadlineSeconds": COUNT,
        "completionMode": one_of("NonIndexed", "Indexed"),
        "podFailurePolicy": Known({"rules": Each(_FAILURE_RULE)}),
        "podReplacementPolicy": one_of("TerminatingOrFailed", "Failed"),
        "template": TEMPLATE,
    },
    rule(
        "template.spec.restartPolicy",
        "must be Never or OnFailure",
        lambda it: value_at(it, "template.spec.restartPolicy") not in ("Never", "OnFailure"),
    ),
    rule(
        "template.spec.restartPolicy",
        "must be Never with a podFailurePolicy",
        lambda it: "podFailurePolicy" in it and value_at(it, "template.spec.restartPolicy") != "Never",
    ),
    rule(
        "podReplacementPolicy",
        "must be Failed with a podFailurePolicy",
        lambda it: "podFailurePolicy" in it and it.get("podReplacementPolicy", "Failed") != "Failed",
    ),
    rule(
        "completions",
        "is required with completionMode: Indexed",
        lambda it: it.get("completionMode") == "Indexed" and "parallelism" in it and "completions" not in it,
    ),
    rule(
        "backoffLimitPerIndex",
        "needs completionMode: Indexed",
        lambda it: "backoffLimitPerIndex" in it and it.get("completionMode") != "Indexed",
    ),
    rule(
        "podFailurePolicy.rules",
        "FailIndex needs backoffLimitPerIndex",
        lambda it: (
            "backoffLimitPerIndex" not in it
            and any(one["action"] == "FailIndex" for one in value_at(it, "podFailurePolicy.rules") or ())
        ),
    ),
    _rules_name_containers,
    modelled="completions parallelism suspend",
)
_RETENTION = choice("Retain", "Delete")
_CLAIM_TEMPLATE = Known(
    {"metadata": Known(METADATA.fields, required=["name"]), "spec": CLAIM_SPEC}
    | dict.fromkeys(("apiVersion", "kind", "status"), anything),
    required=["spec"],
)

SPECS: dict[str, Known] = {
    "Deployment": _long_running(
        {
            "paused": boolean,
            "progressDeadlineSeconds": COUNT,
            "revisionHistoryLimit": COUNT,
            "strategy": _strategy("Recreate", "maxSurge maxUnavailable"),
        },
        rule(
            "progressDeadlineSeconds",
            "must be greater than minReadySeconds",
            lambda it: it.get("progressDeadlineSeconds", 600) <= it.get("minReadySeconds", 0),
        ),
        modelled="replicas",
    ),
    "StatefulSet": _long_running(
        {
            "persistentVolumeClaimRetentionPolicy": Known({"whenDeleted": _RETENTION, "whenScaled": _RETENTION}),
            "podManagementPolicy": choice("OrderedReady", "Parallel"),
            "revisionHistoryLimit": integer(),
            "serviceName": DNS_LABEL,
            "updateStrategy": _strategy("OnDelete", "maxUnavailable partition"),
            "volumeClaimTemplates": Each(_CLAIM_TEMPLATE),
        },
        modelled="replicas ordinals",
    ),
    "DaemonSet": _long_running(
        {"revisionHistoryLimit": COUNT, "updateStrategy": _strategy("OnDelete", "maxSurge maxUnavailable")}, modelled=""
    ),
    **dict.fromkeys(("ReplicaSet", "ReplicationController"), _long_running({}, modelled="replicas")),
    "Job": _JOB,
    "CronJob": Known(
        {
            **dict.fromkeys(("failedJobsHistoryLimit", "successfulJobsHistoryLimit", "startingDeadlineSeconds"), COUNT),
            "concurrencyPolicy": choice("Allow", "Forbid", "Replace"),
            "jobTemplate": Known({"metadata": METADATA, "spec": _JOB}),
            "schedule": _schedule,
            "suspend": boolean,
            "timeZone": spelled(re.compile(r"[A-Z][-+\w]*(/[A-Z][-+\w]*)*"), "time zone"),
        },
        required=["schedule"],
    ),
    "Pod": POD_SPEC,
    "PodDisruptionBudget": BUDGET_SPEC,
    "ResourceQuota": QUOTA_SPEC,
    "HorizontalPodAutoscaler": AUTOSCALER_SPEC,
}
