# A user has no access to pods. The operator grants each run's creator access to that run's pod alone.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: terrace-user}
rules:
  - {apiGroups: [terrace.dev], resources: [workspaces], verbs: [get, list, watch]}
  - {apiGroups: [terrace.dev], resources: [runs], verbs: [get, list, watch, create, delete]}
  - {apiGroups: [terrace.dev], resources: [uploads], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: terrace-admin}
rules:
  - {apiGroups: [terrace.dev], resources: [workspaces], verbs: [get, list, watch, create, update, patch, delete]}
  - {apiGroups: [terrace.dev], resources: [runs], verbs: [get, list, watch, create, delete]}
  - {apiGroups: [terrace.dev], resources: [uploads], verbs: [create]}
  - {apiGroups: [terrace.dev], resources: [transcripts], verbs: [get]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
  - {apiGroups: [""], resources: [pods/portforward], verbs: [get, create]}
---
# The two bindings name no subjects, so that installing again keeps those that were added.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: terrace-user}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: terrace-user}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: terrace-admin}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: terrace-admin}
---
# The `kubernetes` backend lists Secrets, which RBAC cannot limit by name.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: terrace-runner}
rules:
  - {apiGroups: [""], resources: [secrets], verbs: [get, list, create, update, delete]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update, delete]}
  - {apiGroups: [terrace.dev], resources: [uploads], verbs: [get]}
  - {apiGroups: [terrace.dev], resources: [transcripts], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: terrace-operator}
rules:
  - apiGroups: [terrace.dev]
    resources: [workspaces, workspaces/status, runs, runs/status, uploads, transcripts]
    verbs: [get, list, watch, update, patch, delete, deletecollection]
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch, create, delete]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
  - {apiGroups: [""], resources: [pods/portforward], verbs: [get, create]}
  - {apiGroups: [""], resources: [secrets], verbs: [list, watch, create, patch, delete]}
  - {apiGroups: [""], resources: [serviceaccounts, persistentvolumeclaims], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, delete]}
  - {apiGroups: [rbac.authorization.k8s.io], resources: [roles, rolebindings], verbs: [create]}
  - {apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles], resourceNames: [terrace-runner], verbs: [bind]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: terrace-runs}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [terrace.dev], apiVersions: ["*"], resources: [runs], operations: [CREATE, DELETE]}
  validations:
    - expression: request.operation != 'CREATE' || object.spec.user == request.userInfo.username
      message: spec.user must be your own user name
      reason: Forbidden
    # The last clause admits the controller that empties a deleted namespace.
    - expression: >-
        request.operation != 'DELETE' || oldObject.spec.user == request.userInfo.username ||
        authorizer.group('terrace.dev').resource('workspaces').namespace(request.namespace)
        .name(oldObject.spec.workspace).check('patch').allowed() ||
        authorizer.group('terrace.dev').resource('runs').namespace(request.namespace)
        .check('deletecollection').allowed()
      message: only its creator or an administrator of its workspace may cancel a run
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: terrace-runs}
spec: {policyName: terrace-runs, validationActions: [Deny]}
---
# Uploaded code runs under this account. It must not rewrite the credentials of later runs, mint a
# token for another account, or forge the output of another pod.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: terrace-runner}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [secrets], operations: [CREATE, UPDATE, DELETE]}
      - {apiGroups: [coordination.k8s.io], apiVersions: [v1], resources: [leases], operations: [CREATE, UPDATE, DELETE]}
      - {apiGroups: [terrace.dev], apiVersions: ["*"], resources: [transcripts], operations: [CREATE]}
  matchConditions:
    - name: runner
      expression: request.userInfo.username == 'system:serviceaccount:' + request.namespace + ':terrace'
  variables:
    - {name: target, expression: "request.operation == 'DELETE' ? oldObject : object"}
  validations:
    - expression: >-
        request.resource.resource != 'secrets' ||
        (variables.target.metadata.name.startsWith('tfstate-') && variables.target.type == 'Opaque')
      message: a run may write only the Secrets that hold state
      reason: Forbidden
    - expression: request.resource.resource != 'leases' || variables.target.metadata.name.startsWith('lock-tfstate-')
      message: a run may write only the Leases that lock state
      reason: Forbidden
    - expression: >-
        request.resource.resource != 'transcripts' || variables.target.metadata.name.startsWith(
        request.userInfo.extra['authentication.kubernetes.io/pod-name'][0] + '-')
      message: a run may write only its own transcript
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: terrace-runner}
spec: {policyName: terrace-runner, validationActions: [Deny]}
