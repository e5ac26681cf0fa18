{{/* What the pods of the operator and the gateway share. Each takes the chart's context and `own` values. */}}

{{- define "servicepool.pod" -}}
priorityClassName: servicepool-system
securityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- with .own.nodeSelector }}
nodeSelector: {{ toJson . }}
{{- end }}
{{- with .own.tolerations }}
tolerations: {{ toJson . }}
{{- end }}
volumes:
  - {name: tmp, emptyDir: {medium: Memory, sizeLimit: 16Mi}}
  {{- with .Values.tls.secretName }}
  - {name: tls, secret: {secretName: {{ quote . }}}}
  {{- end }}
{{- end }}

{{/* It ends within `env`, for the caller to add to. */}}
{{- define "servicepool.container" -}}
{{- $repository := required "Set image.repository to where you pushed the image: see docs/install.md" .Values.image.repository -}}
image: {{ printf "%s:%s" $repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
ports: [{name: https, containerPort: 8443}]
resources:
  {{- toYaml .own.resources | nindent 2 }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
volumeMounts:
  - {name: tmp, mountPath: /tmp}
  {{- if .Values.tls.secretName }}
  - {name: tls, mountPath: /etc/servicepool/tls, readOnly: true}
  {{- end }}
env:
  - name: POD_IP
    valueFrom: {fieldRef: {fieldPath: status.podIP}}
  {{- if .Values.tls.secretName }}
  - {name: SERVICEPOOL_TLS_DIR, value: /etc/servicepool/tls}
  {{- end }}
  {{- range $name, $value := .own.env }}
  - {name: {{ quote $name }}, value: {{ quote $value }}}
  {{- end }}
{{- end }}
