apiVersion: servicepool.io/v1alpha1
kind: ServicePool
metadata:
  name: calculator
spec:
  minIdle: 2
  hooks:
    onLease: {path: /lease}
  template:
    spec:
      containers:
        - name: app
          image: calculator:1
          ports: [{name: http, containerPort: 8080}]
