apiVersion: servicepool.io/v1alpha1
kind: ServicePool
metadata:
  name: sandbox
spec:
  minIdle: 5
  hooks:
    onLease: {path: /lease}
  template:
    spec:
      containers:
        - name: python
          image: sandbox:1
          ports:
            - {name: http, containerPort: 8080}
            - {name: http-files, containerPort: 8081}
          resources:
            requests: {cpu: 10m, memory: 32Mi}
            limits: {memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            runAsNonRoot: true
            seccompProfile: {type: RuntimeDefault}
