# For a Prometheus that you configure yourself. See docs/observe.md.
rule_files: [alerts.yaml]
scrape_configs:
  - job_name: servicepool
    scheme: https
    tls_config:
      ca_file: ca.crt  # from the ConfigMap servicepool-discovery
      server_name: servicepool-operator.servicepool-system.svc  # the gateway has the same certificate
    honor_labels: true  # `namespace` is the pool's, not the operator's
    kubernetes_sd_configs:
      - role: pod
        namespaces: {names: [servicepool-system]}
    relabel_configs:
      - action: keep
        source_labels:
          - __meta_kubernetes_pod_label_app_kubernetes_io_name
          - __meta_kubernetes_pod_container_port_name
          - __meta_kubernetes_pod_phase
        regex: servicepool-(operator|gateway);https;Running
      - {source_labels: [__meta_kubernetes_pod_label_app_kubernetes_io_name], target_label: job}
      - {source_labels: [__meta_kubernetes_pod_label_servicepool_io_shard], target_label: shard}
      - {source_labels: [__meta_kubernetes_pod_name], target_label: pod}
