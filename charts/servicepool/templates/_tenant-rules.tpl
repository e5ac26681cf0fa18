{{/* What the operator may do in each namespace that it serves. */}}
{{- define "servicepool.tenantRules" -}}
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
{{- end }}
