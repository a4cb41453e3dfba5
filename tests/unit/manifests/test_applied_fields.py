"""Every field that a manifest can change is known to `scheduler.manifests.apply`, or listed here as one that is named.

The schema is that of the `kubernetes` package, so upgrading it fails this test until each new field is classed.
"""

import re

from kubernetes import client

from scheduler.manifests.apply.known_fields import Each, Known
from scheduler.manifests.apply.workload_fields import SPECS

# A change to one of these is named as not checked.
NAMED = {
    **{f"V1{kind}VolumeSource": "defaultUser" for kind in ("ConfigMap", "DownwardAPI", "Projected", "Secret")},
    **dict.fromkeys(("V1DownwardAPIVolumeFile", "V1KeyToPath", "V1ServiceAccountTokenProjection"), "user"),
    "V1Container": "restartPolicy restartPolicyRules volumeDevices",
    "V1EmptyDirVolumeSource": "mode",
    "V1EnvVarSource": "fileKeyRef",
    "V1GRPCAction": "mode",
    "V1HTTPGetAction": "protocol",
    "V1JobSpec": "managedBy manualSelector maxFailedIndexes scheduling selector successPolicy",
    "V1Lifecycle": "stopSignal",
    "V1ObjectMeta": """deletionGracePeriodSeconds deletionTimestamp finalizers generateName generation managedFields
        namespace ownerReferences resourceVersion selfLink uid""",
    "V1PersistentVolumeClaimSpec": "dataSource dataSourceRef",
    "V1PodSecurityContext": "sysctls windowsOptions",
    "V1PodSpec": "evictionResponders hostnameOverride os readinessGates",
    "V1ResourceRequirements": "claims",
    "V1SecurityContext": "windowsOptions",
    "V1Volume": """awsElasticBlockStore azureDisk azureFile cephfs cinder csi fc flexVolume flocker gcePersistentDisk
        gitRepo glusterfs image iscsi photonPersistentDisk portworxVolume quobyte rbd scaleIO storageos
        vsphereVolume""",
    "V1VolumeMount": "recursiveReadOnly",
    "V1VolumeProjection": "clusterTrustBundle podCertificate",
}


def walk(api_type, check, unknown, invented):
    check = check.member if isinstance(check, Each) else check
    if isinstance(check, Known):
        model = getattr(client, api_type)
        inner = {
            model.attribute_map[name]: re.findall(r"\w*V\d\w+", text) for name, text in model.openapi_types.items()
        }
        unknown |= {(api_type, name) for name in inner.keys() - check.fields.keys()}
        invented |= {(api_type, name) for name in check.fields.keys() - inner.keys()}
        for name in inner.keys() & check.fields.keys():
            for inner_type in inner[name]:
                walk(inner_type, check.fields[name], unknown, invented)


def test_each_field_is_known_or_named():
    unknown, invented = set(), set()
    for kind, check in SPECS.items():
        walk(f"V{2 if kind == 'HorizontalPodAutoscaler' else 1}{kind}Spec", check, unknown, invented)
    assert unknown == {(api_type, name) for api_type, names in NAMED.items() for name in names.split()}
    assert invented == {("V2HorizontalPodAutoscalerSpec", "targetCPUUtilizationPercentage")}  # It is in v1.
