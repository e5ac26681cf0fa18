apiVersion: servicepool.io/v1alpha1
kind: ServicePool
metadata:
  name: dask
spec:
  members: 3
  minIdle: 1
  failurePolicy: Leader  # Dask computes again what a lost worker held
  template:
    spec:
      containers:
        - name: member
          image: dask-member:1
          ports: [{name: tcp-scheduler, containerPort: 8786}]
          readinessProbe:
            tcpSocket: {port: 8790}
            periodSeconds: 1
