# Generated from charts/servicepool by `make generate`.
# Bind this in a namespace to let a program lease there, and release only what it holds.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: servicepool-holder}
rules:
  - apiGroups: [servicepool.io]
    resources: [serviceclaims]
    verbs: [create, list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: servicepool-view
  labels: {rbac.authorization.k8s.io/aggregate-to-view: "true"}
rules:
  - apiGroups: [servicepool.io]
    resources: [servicepools, serviceinstances, serviceclaims, reservations, availabilitychecks]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: servicepool-edit
  labels: {rbac.authorization.k8s.io/aggregate-to-edit: "true"}
rules:
  - apiGroups: [servicepool.io]
    resources: [servicepools, serviceinstances, serviceclaims, reservations, availabilitychecks]
    verbs: [get, list, watch, create, update, patch, delete]
---
# Whoever may deletecollection claims may release and renew anyone's lease.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: servicepool-admin
  labels: {rbac.authorization.k8s.io/aggregate-to-admin: "true"}
rules:
  - apiGroups: [servicepool.io]
    resources: [servicepools, serviceinstances, serviceclaims, reservations, availabilitychecks]
    verbs: [deletecollection]
---
# The library finds the lease API and its certificate here.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: servicepool-discovery, namespace: servicepool-system}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [servicepool-discovery]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: servicepool-discovery, namespace: servicepool-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: servicepool-discovery}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}]
