# Two teams keep the cluster full. A hub's users come all the time, and a class joins them for ten minutes.
nodes: {count: 6, allocatable: {cpu: 2, memory: 8Gi}}
length: 40m
skip: 10m
warmup: 10s
loads:
  - {pool: calculator, qosClass: interactive, holder: hub, users: 200, rate: 3/m, hold: [1m, 3m]}
  - {pool: calculator, qosClass: interactive, holder: school, users: 30, rate: 6/m, hold: 3m, start: 20m, end: 30m}
  - {pool: calculator, qosClass: batch, holder: research, rate: 20/m, hold: [5m, 15m], timeout: 15m}
  - {pool: calculator, qosClass: batch, holder: finance, rate: 4/m, hold: [5m, 15m], timeout: 15m}
