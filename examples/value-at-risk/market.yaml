# The data set's one site. A member finds it as market-$SERVICEPOOL_DATA_SITE.
apiVersion: v1
kind: Service
metadata: {name: market-head-office}
spec:
  selector: {app: market}
  clusterIP: None
  ports: [{port: 8000}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: market}
spec:
  selector: {matchLabels: {app: market}}
  template:
    metadata: {labels: {app: market}}
    spec:
      containers:
        - name: market
          image: value-at-risk:1
          command: [python, /app/market.py, serve]
          readinessProbe:
            tcpSocket: {port: 8000}
            periodSeconds: 1
