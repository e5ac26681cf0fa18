apiVersion: v1
kind: Namespace
metadata:
  name: servicepool-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
