# Generated from charts/servicepool by `make generate`.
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
      terminationGracePeriodSeconds: 15
      priorityClassName: servicepool-system
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      volumes:
        - {name: tmp, emptyDir: {medium: Memory, sizeLimit: 16Mi}}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: servicepool-operator, servicepool.io/shard: ""}
      containers:
        - name: operator
          args:
            - operator
            - --listen=0.0.0.0:8443
            - --shard=$(SHARD)
          image: "servicepool:dev"
          imagePullPolicy: IfNotPresent
          ports: [{name: https, containerPort: 8443}]
          resources:
            requests:
              cpu: 500m
              memory: 192Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
          env:
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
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
