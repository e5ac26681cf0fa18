apiVersion: servicepool.io/v1alpha1
kind: ServicePool
metadata:
  name: jupyter
spec:
  minIdle: 1
  access: Gateway
  template:
    spec:
      containers:
        - name: server
          image: jupyter-kernel:1
          ports: [{name: http, containerPort: 8888}]
