# docs/install.md explains each value.
image:
  repository: "" # required
  tag: "" # the chart's appVersion by default
  pullPolicy: IfNotPresent
  pullSecrets: []

watchNamespaces: [] # all by default
shards: []

tls:
  secretName: ""

crds:
  keep: false

operator:
  replicas: 2
  resources:
    requests: {cpu: 500m, memory: 192Mi} # with less CPU, a busy node starves it of its term as leader
  env: {}
  nodeSelector: {}
  tolerations: []

gateway:
  replicas: 2
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 1Gi}
  env: {}
  nodeSelector: {}
  tolerations: []
  address: ""
  service:
    type: ClusterIP
    annotations: {}
