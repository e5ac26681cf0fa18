apiVersion: servicepool.io/v1alpha1
kind: ServicePool
metadata:
  name: value-at-risk
spec:
  members: 1-4
  maxIdle: 0  # on one small machine, spares that start beside a run would slow it; remove this elsewhere
  classes:
    - {name: bronze, responseTime: 15s}
    - {name: gold, responseTime: 3s}
  performance:
    typicalWork: 200  # thousands of scenarios
    profile:          # a first guess, for a portfolio of 200 options
      compute: {occupancy: 0.013}
      io: {bytes: 16000, roundTrips: 1}
      communication: {roundTrips: 4}
    learn: true
    network:
      betweenSites: {latency: 5ms, bandwidth: 10Mi}
  data:
    size: 1000Ki
    sites: [head-office]
    stage:
      name: stage
      image: value-at-risk:1
      command: [python, /app/market.py, stage]
      volumeMounts: [{name: data, mountPath: /data}]
  template:
    spec:
      containers:
        - name: member
          image: value-at-risk:1
          ports: [{name: http, containerPort: 8080}]
          resources:
            requests: {cpu: 100m}
            limits: {cpu: 400m}
          volumeMounts: [{name: data, mountPath: /data}]
      volumes: [{name: data, emptyDir: {}}]
