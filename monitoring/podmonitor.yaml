# The same scrape as in prometheus.yaml, for the Prometheus Operator.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: servicepool
  namespace: servicepool-system
spec:
  selector:
    matchExpressions:
      - {key: app.kubernetes.io/name, operator: In, values: [servicepool-operator, servicepool-gateway]}
  jobLabel: app.kubernetes.io/name
  podMetricsEndpoints:
    - port: https
      scheme: https
      tlsConfig:
        ca:
          configMap: {name: servicepool-discovery, key: ca.crt}
        serverName: servicepool-operator.servicepool-system.svc
      honorLabels: true
      relabelings:
        - {sourceLabels: [__meta_kubernetes_pod_label_servicepool_io_shard], targetLabel: shard}
