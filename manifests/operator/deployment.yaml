apiVersion: apps/v1
kind: Deployment
metadata:
  name: servicepool-operator
  namespace: servicepool-system
  labels: &labels
    app.kubernetes.io/name: servicepool-operator
    app.kubernetes.io/part-of: servicepool
    servicepool.io/shard: ""
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: servicepool-operator, servicepool.io/shard: ""}
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  template:
    metadata:
      labels: *labels
    spec:
      serviceAccountName: servicepool-operator
      priorityClassName: servicepool-system
      terminationGracePeriodSeconds: 15
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: servicepool-operator, servicepool.io/shard: ""}
      containers:
        - name: operator
          image: servicepool:dev
          imagePullPolicy: IfNotPresent
          args: [operator, --listen, "0.0.0.0:8443", "--shard=$(SHARD)"]
          env:
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            - name: SHARD
              valueFrom: {fieldRef: {fieldPath: "metadata.labels['servicepool.io/shard']"}}
          ports: [{name: https, containerPort: 8443}]
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
            periodSeconds: 2
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            periodSeconds: 10
            timeoutSeconds: 10
            failureThreshold: 6
          resources:
            requests: {cpu: 100m, memory: 192Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts: [{name: tmp, mountPath: /tmp}]
      volumes: [{name: tmp, emptyDir: {medium: Memory, sizeLimit: 16Mi}}]
