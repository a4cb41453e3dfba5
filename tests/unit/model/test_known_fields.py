"""Every field of the API types that placement reads is either decoded, or listed here with why it need not be.

The types are those of the `kubernetes` package, so upgrading it fails these tests until each new field is classed.
"""

import re
from importlib.metadata import version

import msgspec
import pytest
from kubernetes import client

from scheduler.model import gang, storage_wire, wire
from scheduler.model.version import NEWEST_KNOWN

ROOTS = {
    "V1PodSpec": wire.PodSpec,
    "V1PodStatus": wire.PodStatus,
    "V1NodeSpec": wire.NodeSpec,
    "V1NodeStatus": wire.NodeStatus,
    "V1CSIDriverSpec": storage_wire.CsiDriverSpec,
    "V1beta1PodGroupSpec": gang.WireNativePodGroup.__annotations__["spec"],
    # Nothing in these is decoded, but a new field here can need a feature that nodes must declare.
    "V1PodSecurityContext": wire.Present,
    "V1SecurityContext": wire.Present,
}

# kube-scheduler does not read these.
NO_BEARING = {
    "V1PodSpec": """automountServiceAccountToken dnsConfig dnsPolicy enableServiceLinks ephemeralContainers
        evictionResponders hostAliases hostIPC hostPID hostname hostnameOverride imagePullSecrets os readinessGates
        securityContext serviceAccount serviceAccountName setHostnameAsFQDN shareProcessNamespace
        subdomain terminationGracePeriodSeconds""",
    "V1Container": """args command env envFrom imagePullPolicy lifecycle livenessProbe readinessProbe resizePolicy
        securityContext startupProbe stdin stdinOnce terminationMessagePath terminationMessagePolicy tty volumeDevices
        workingDir""",
    "V1ContainerPort": "containerPort name",
    "V1ContainerRestartRule": "exitCodes",
    "V1ResourceRequirements": "claims",
    "V1VolumeMount": "mountPath mountPropagation name readOnly recursiveReadOnly subPath subPathExpr",
    "V1Volume": """azureFile cephfs configMap csi downwardAPI fc flexVolume flocker gitRepo glusterfs nfs
        photonPersistentDisk projected quobyte scaleIO secret storageos vsphereVolume""",
    "V1PersistentVolumeClaimVolumeSource": "readOnly",
    "V1EmptyDirVolumeSource": "mode sizeLimit",
    "V1ImageVolumeSource": "pullPolicy",
    "V1PodSecurityContext": """appArmorProfile fsGroup fsGroupChangePolicy runAsGroup runAsNonRoot runAsUser
        seLinuxChangePolicy seLinuxOptions seccompProfile supplementalGroups supplementalGroupsPolicy sysctls
        windowsOptions""",
    "V1SecurityContext": """allowPrivilegeEscalation appArmorProfile capabilities privileged procMount
        readOnlyRootFilesystem runAsGroup runAsNonRoot runAsUser seLinuxOptions seccompProfile windowsOptions""",
    "V1PodStatus": """ephemeralContainerStatuses hostIP hostIPs message observedGeneration podIP podIPs qosClass
        resize volumeHealth""",
    "V1NodeSpec": "configSource externalID podCIDR podCIDRs providerID",
    "V1Taint": "timeAdded",
    "V1NodeStatus": """addresses capacity config daemonEndpoints features nodeInfo phase runtimeHandlers volumesAttached
        volumesInUse""",
    "V1CSIDriverSpec": """fsGroupPolicy nodeAllocatableUpdatePeriodSeconds podInfoOnMount requiresRepublish seLinuxMount
        serviceAccountTokenInSecrets tokenRequests volumeLifecycleModes""",
    "V1beta1PodGroupSpec": "workloadRef",
}
# The API server turns these into fields that are decoded. For files, `scheduler.manifests` does.
APPLIED_BY_ADMISSION = {
    "V1PodSpec": "runtimeClassName",
    "V1PodAffinityTerm": "matchLabelKeys mismatchLabelKeys",
}
WRITTEN_ONLY = {"V1PodStatus": "extendedResourceClaimStatus"}
# kube-scheduler reads these and podberth does not. Each is named in docs/versions.md or docs/volumes.md.
DOCUMENTED_LIMITS = {
    "V1Volume": "portworxVolume",
    "V1PodStatus": "nodeAllocatableResourceClaimStatuses",
    "V1NodeSpec": "podPreemptionPolicy",
}
# Reports of state, and parts of which only the presence or the name matters: no constraint can be added to them.
NOT_ENTERED = (wire.Present, wire.Named, wire.DiskSource, wire.Condition, wire.NodeCondition, wire.ContainerStatus)


def decoded_fields(api_type, struct, found):
    """Fills `found` with the names that are decoded, by API type, for this type and all that it holds."""
    model = getattr(client, api_type)
    inner = {model.attribute_map[name]: re.findall(r"V1\w+", text) for name, text in model.openapi_types.items()}
    names = found.setdefault(api_type, set())
    for field in msgspec.structs.fields(struct):
        names.add(field.encode_name)
        for held in (field.type, *getattr(field.type, "__args__", ())):
            if isinstance(held, type) and issubclass(held, msgspec.Struct) and held not in NOT_ENTERED:
                for inner_type in inner.get(field.encode_name, ()):
                    decoded_fields(inner_type, held, found)


DECODED = {}
for root in ROOTS.items():
    decoded_fields(*root, DECODED)


@pytest.mark.parametrize("api_type", sorted(DECODED))
def test_each_field_is_decoded_or_classed(api_type):
    tables = (NO_BEARING, APPLIED_BY_ADMISSION, WRITTEN_ONLY, DOCUMENTED_LIMITS)
    classed = {name for table in tables for name in table.get(api_type, "").split()}
    fields = set(getattr(client, api_type).attribute_map.values())
    assert fields - DECODED[api_type] - classed == set(), "decode these in scheduler/model, or class them here"
    assert classed <= fields


def test_the_walk_reaches_every_classed_type():
    assert {*NO_BEARING, *APPLIED_BY_ADMISSION, *DOCUMENTED_LIMITS, "V1Toleration"} <= DECODED.keys()


def test_the_newest_known_release_is_that_of_the_api_types():
    assert (1, int(version("kubernetes").partition(".")[0])) == NEWEST_KNOWN
