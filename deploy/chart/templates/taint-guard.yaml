{{- if (.Values.taintGuard).enabled }}
{{- if semverCompare "<1.30.0-0" .Capabilities.KubeVersion.Version }}
{{- fail "taintGuard needs ValidatingAdmissionPolicy, which came with Kubernetes 1.30" }}
{{- end }}
{{- $name := printf "%s-taint-guard" (include "podberth.clusterName" .) }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "podberth.labels" . | nindent 4 }}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes]}
  matchConditions:
    # Kubernetes' components and service accounts are system:*, but system:admin is a person on k3s and OpenShift.
    # The other names are those of managed control planes and their autoscalers.
    - name: is-a-person
      expression: >-
        request.userInfo.username == "system:admin" ||
        !request.userInfo.username.matches("^(system:.*|eks:.*|aksService|cluster-autoscaler)$")
    {{- with .Values.taintGuard.exemptUsers }}
    - name: is-no-exempt-user
      expression: {{ printf "!(request.userInfo.username in %s)" (toJson .) | toJson }}
    {{- end }}
    {{- with .Values.taintGuard.exemptGroups }}
    - name: is-in-no-exempt-group
      expression: {{ printf "!request.userInfo.?groups.orValue([]).exists(group, group in %s)" (toJson .) | toJson }}
    {{- end }}
  variables:
    # A changed value evicts the pods that tolerated only the old one, so it counts as new.
    - name: refused
      expression: >-
        object.spec.?taints.orValue([]).filter(taint, taint.effect == "NoExecute" &&
          !oldObject.spec.?taints.orValue([]).exists(old, old.key == taint.key && old.effect != "PreferNoSchedule" &&
            old.?value.orValue("") == taint.?value.orValue("")))
    - name: first
      expression: >-
        variables.refused[0].key + (has(variables.refused[0].value) ? "=" + variables.refused[0].value : "")
  validations:
    - expression: size(variables.refused) == 0
      reason: Forbidden
      messageExpression: >-
        variables.first + ":NoExecute would evict every pod on " + object.metadata.name +
        " that does not tolerate it. See which with `podberth plan " + object.metadata.name + " --taint " +
        variables.first + ":NoExecute`. To go ahead, first run `kubectl taint node " + object.metadata.name + " " +
        variables.first + ":NoSchedule --overwrite`"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels: {{- include "podberth.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
