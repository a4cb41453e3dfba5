# The e2e tests expect a cluster whose built-in taint controller deletes nothing. It gives up if its mark is refused.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: no-built-in-evictions}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods/status]}
  validations:
    - expression: '!object.status.?conditions.orValue([]).exists(it, it.?message.orValue("").startsWith("Taint manager:"))'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: no-built-in-evictions}
spec: {policyName: no-built-in-evictions, validationActions: [Deny]}
