# Keep the settings in step with native/control_plane.py and native/worker.py: one suite runs on both.
kind: Cluster
apiVersion: kind.x-k8s.io/v1alpha4
nodes:
  - role: control-plane
    extraMounts: [{hostPath: /tmp/servicepool-shared, containerPath: /tmp/servicepool-shared}]
  - role: worker
    labels: {servicepool.io/test-worker: "true"}
    extraMounts: [{hostPath: /tmp/servicepool-shared, containerPath: /tmp/servicepool-shared}]
  - role: worker
    labels: {servicepool.io/test-worker: "true"}
    extraMounts: [{hostPath: /tmp/servicepool-shared, containerPath: /tmp/servicepool-shared}]
  - role: worker
    labels: {servicepool.io/test-worker: "true"}
    extraMounts: [{hostPath: /tmp/servicepool-shared, containerPath: /tmp/servicepool-shared}]
kubeadmConfigPatches:
  # `extraArgs` is a map in kubeadm's v1beta3, which this release of kind generates.
  - |
    kind: ClusterConfiguration
    apiServer:
      extraArgs:
        enable-admission-plugins: NodeRestriction,OwnerReferencesPermissionEnforcement
    controllerManager:
      extraArgs:
        kube-api-qps: "500"
        kube-api-burst: "1000"
    scheduler:
      extraArgs:
        kube-api-qps: "500"
        kube-api-burst: "1000"
  - |
    kind: KubeletConfiguration
    maxPods: 250
    kubeAPIQPS: 500
    kubeAPIBurst: 1000
