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
{{- if .Values.watchNamespaces }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: servicepool-operator-tenant}
rules:
{{- end }}
  {{- include "servicepool.tenantRules" . | nindent 2 }}
{{- range .Values.watchNamespaces }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: servicepool-operator-tenant, namespace: {{ quote . }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: servicepool-operator-tenant}
subjects: [{kind: ServiceAccount, name: servicepool-operator, namespace: servicepool-system}]
{{- end }}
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
