apiVersion: v1
kind: Service
metadata:
  name: servicepool-operator
  namespace: servicepool-system
  labels: {app.kubernetes.io/name: servicepool-operator, app.kubernetes.io/part-of: servicepool}
spec:
  selector: {app.kubernetes.io/name: servicepool-operator}
  ports: [{name: https, port: 443, targetPort: https}]
