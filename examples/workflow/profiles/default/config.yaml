executor: servicepool
jobs: 120
scheduler: greedy
servicepool-replicas: replicas.yaml
servicepool-cached-reads: true
