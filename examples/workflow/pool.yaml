apiVersion: servicepool.io/v1alpha1
kind: ServicePool
metadata:
  name: snakemake
spec:
  recycle: {policy: Reuse}
  hooks:
    onLease: {path: /lease}
    reset: {path: /reset}
  sites: {}
  placement:
    siteLabel: workflow.servicepool.io/site
  performance:
    # The Snakefile counts work in milliseconds at speed 1.
    profile: {overhead: 0.3, compute: {occupancy: 0.001}}
    network:
      betweenSites: {bandwidth: 200k}
  template:
    spec:
      containers:
        - name: runner
          image: snakemake-runner:1
          ports: [{name: http, containerPort: 8080}]
          resources:
            requests: {cpu: 10m, memory: 128Mi}
            limits: {memory: 1Gi, workflow.servicepool.io/seats: "1"}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts: [{name: shared, mountPath: /tmp/servicepool-shared}]
      volumes:
        # The development cluster's nodes share this directory with the host. Elsewhere, mount NFS or the like.
        - {name: shared, hostPath: {path: /tmp/servicepool-shared, type: Directory}}
