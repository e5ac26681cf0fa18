{{- if ne .Release.Namespace "servicepool-system" }}
{{- fail "Install with --namespace servicepool-system: clients look for the operator there" }}
{{- end }}
{{- $context := dict "Values" .Values "Chart" .Chart "own" .Values.operator }}
{{- range $shard := prepend (.Values.shards | default list) "" }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: servicepool-operator{{ with $shard }}-{{ . }}{{ end }}
  namespace: servicepool-system
  labels: &labels
    app.kubernetes.io/name: servicepool-operator
    app.kubernetes.io/part-of: servicepool
    servicepool.io/shard: {{ quote $shard }}
spec:
  replicas: {{ $.Values.operator.replicas }}
  selector:
    matchLabels: {app.kubernetes.io/name: servicepool-operator, servicepool.io/shard: {{ quote $shard }}}
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  template:
    metadata:
      labels: *labels
    spec:
      serviceAccountName: servicepool-operator
      terminationGracePeriodSeconds: 15
      {{- include "servicepool.pod" $context | nindent 6 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: servicepool-operator, servicepool.io/shard: {{ quote $shard }}}
      containers:
        - name: operator
          args:
            - operator
            - --listen=0.0.0.0:8443
            - --shard=$(SHARD)
            {{- with $.Values.gateway.address }}
            - {{ print "--gateway-address=" . | quote }}
            {{- end }}
            {{- range $.Values.watchNamespaces }}
            - --watch-namespace={{ . }}
            {{- end }}
          {{- include "servicepool.container" $context | nindent 10 }}
            - name: SHARD
              valueFrom: {fieldRef: {fieldPath: "metadata.labels['servicepool.io/shard']"}}
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
            periodSeconds: 2
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            periodSeconds: 10
            timeoutSeconds: 10
            failureThreshold: 6
          lifecycle:
            preStop:
              sleep: {seconds: 2}  # it serves on until the Service sends it no more connections
{{- end }}
