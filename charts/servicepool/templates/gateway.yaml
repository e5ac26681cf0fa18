{{- $context := dict "Values" .Values "Chart" .Chart "own" .Values.gateway -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: servicepool-gateway
  namespace: servicepool-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: servicepool-gateway
rules:
  - {apiGroups: [servicepool.io], resources: [serviceinstances], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [pods], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: servicepool-gateway
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: servicepool-gateway}
subjects:
  - {kind: ServiceAccount, name: servicepool-gateway, namespace: servicepool-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: servicepool-gateway
  namespace: servicepool-system
rules:
  - {apiGroups: [""], resources: [secrets], resourceNames: [servicepool-keys], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: servicepool-gateway
  namespace: servicepool-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: servicepool-gateway}
subjects:
  - {kind: ServiceAccount, name: servicepool-gateway, namespace: servicepool-system}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: servicepool-gateway
  namespace: servicepool-system
  labels: &labels
    app.kubernetes.io/name: servicepool-gateway
    app.kubernetes.io/part-of: servicepool
spec:
  replicas: {{ .Values.gateway.replicas }}
  selector: &selector
    matchLabels:
      app.kubernetes.io/name: servicepool-gateway
  template:
    metadata:
      labels: *labels
    spec:
      serviceAccountName: servicepool-gateway
      {{- include "servicepool.pod" $context | nindent 6 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: *selector
      containers:
        - name: gateway
          args: [gateway, "--listen=0.0.0.0:8443"]
          {{- include "servicepool.container" $context | nindent 10 }}
          # It listens only once the operator has made the keys.
          startupProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            periodSeconds: 1
            failureThreshold: 600
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            preStop:
              sleep: {seconds: 2}  # for the Service to stop sending it connections
---
apiVersion: v1
kind: Service
metadata:
  name: servicepool-gateway
  namespace: servicepool-system
  labels:
    app.kubernetes.io/name: servicepool-gateway
    app.kubernetes.io/part-of: servicepool
  {{- with .Values.gateway.service.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  type: {{ .Values.gateway.service.type }}
  selector:
    app.kubernetes.io/name: servicepool-gateway
  ports:
    - {name: https, port: 443, targetPort: https, appProtocol: https}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: servicepool-gateway
  namespace: servicepool-system
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: servicepool-gateway
