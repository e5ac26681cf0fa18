apiVersion: servicepool.io/v1alpha1
kind: ServicePool
metadata: {name: calculator}
spec:
  classes: [{name: batch}, {name: interactive, minIdle: 1}]
  template:
    spec:
      terminationGracePeriodSeconds: 5
      containers:
        - name: app
          image: calculator:1
          ports: [{name: http, containerPort: 8080}]
          resources: {requests: {cpu: 250m, memory: 128Mi}}
