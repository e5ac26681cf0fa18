# Generated from charts/servicepool by `make generate`.
apiVersion: v1
kind: ServiceAccount
metadata: {name: servicepool-operator, namespace: servicepool-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: servicepool-operator}
rules:
  - apiGroups: [servicepool.io]
    resources:
      - servicepools
      - servicepoolrecords
      - serviceinstances
      - serviceclaims
      - qosclasses
      - countedresources
      - reservations
      - availabilitychecks
    verbs: [list, watch]
  - apiGroups: [servicepool.io]
    resources: [qosclasses/status, countedresources/status]
    verbs: [update]
  - apiGroups: [""]
    resources: [nodes, namespaces, pods]
    verbs: [list, watch]
  - apiGroups: [metrics.k8s.io]
    resources: [nodes]
    verbs: [list]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [get]
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  - apiGroups: [servicepool.io]
    resources: [serviceclaims]
    verbs: [get, patch, delete]
  - apiGroups: [servicepool.io]
    resources: [availabilitychecks]
    verbs: [delete]
  - apiGroups: [servicepool.io]
    resources: [serviceinstances]
    verbs: [get, create, patch, delete]
  - apiGroups: [servicepool.io]
    resources: [servicepoolrecords]
    verbs: [create, update, delete]
  - apiGroups: [servicepool.io]
    resources:
      - servicepools/status
      - serviceinstances/status
      - serviceclaims/status
      - reservations/status
      - availabilitychecks/status
    verbs: [update]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, create, delete]
  # A gang's key and a claim's tokenSecret. It can read no Secret but its own.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  # Changing an object's owner takes the right to delete it.
  - apiGroups: [""]
    resources: [services]
    verbs: [get, create, patch, delete]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [get, create, patch, delete]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [get, create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: servicepool-operator}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: servicepool-operator}
subjects: [{kind: ServiceAccount, name: servicepool-operator, namespace: servicepool-system}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: servicepool-operator, namespace: servicepool-system}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [servicepool-keys]
    verbs: [get, update]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: servicepool-operator, namespace: servicepool-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: servicepool-operator}
subjects: [{kind: ServiceAccount, name: servicepool-operator, namespace: servicepool-system}]
