# The first two have one value, so that the scheduler never preempts a lease for another pool pod.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: servicepool}
value: 1000
preemptionPolicy: Never
description: Pods of servicepool instances. They take only room that is free.
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: servicepool-preempting}
value: 1000
description: Pods of instances that are owed the room which a lower workload has.
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: servicepool-placeholder}
value: -1  # the Cluster Autoscaler ignores pods below -10
preemptionPolicy: Never
description: Pods that show a node autoscaler what servicepool lacks. They yield to everything.
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: servicepool-system}
value: 1000000
description: The operator and the gateway, which their own instances must not preempt.
