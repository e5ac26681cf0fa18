apiVersion: servicepool.io/v1alpha1
kind: QoSClass
metadata: {name: interactive}
spec:
  priority: 100
  objective: {wait: 1s, percentile: 99}
  quota: {leasesPerHolder: 3}
  share: {guaranteed: 40%}
---
apiVersion: servicepool.io/v1alpha1
kind: QoSClass
metadata: {name: batch}
spec:
  priority: 0
  objective: {wait: 10m, percentile: 90}
  share: {guaranteed: 20%}
  preemptible: true
  preemptionNotice: 20s
