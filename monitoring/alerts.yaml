# Prometheus rules. Those about a pool carry its namespace, so they can be routed to its tenant.
groups:
  - name: servicepool-system
    rules:
      - alert: ServicePoolNoLeader
        expr: |
          (
            group by (shard) (up{job="servicepool-operator"})
            unless group by (shard) (servicepool_leader == 1 and servicepool_ready == 1)
          )
          or group(absent(up{job="servicepool-operator"}))
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No operator leads with a current view, so no lease is granted. Read the operator's log.

      - alert: ServicePoolOperatorSlow
        expr: |
          histogram_quantile(0.9, sum by (shard, le) (rate(servicepool_event_loop_lag_seconds_bucket[5m]))) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The operator is over 100 ms behind a tenth of the time. Give it a whole core, or add a shard.

      - alert: ServicePoolWritesFailing
        expr: |
          sum by (shard) (rate(servicepool_api_write_failures_total[5m]))
          / sum by (shard) (rate(servicepool_api_writes_total[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over a tenth of the operator's writes fail. Check the API server and its admission webhooks.

      - alert: ServicePoolLeasesLost
        expr: |
          sum by (shard, reason) (
            increase(servicepool_leases_ended_total{reason=~"MemberFailed|InstanceDeleted"}[15m])
          ) > 5
        labels: {severity: warning}
        annotations:
          summary: Holders are losing their instances. The operator's log has "lease ended" for each.

      - alert: ServicePoolGatewayDown
        expr: max(up{job="servicepool-gateway"}) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No gateway answers, so holders who use it cannot reach their instances.

      - alert: ServicePoolGatewayFailing
        # BadGateway is left out: that is a tenant's instance failing.
        expr: |
          sum(rate(servicepool_gateway_requests_total{outcome=~"Unavailable|Internal"}[5m]))
          / sum(rate(servicepool_gateway_requests_total[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The gateway fails over 5% of requests. Its log says why.

  - name: servicepool-pools
    rules:
      - alert: ServicePoolNotReady
        expr: max by (namespace, pool) (servicepool_pool_condition{condition="Ready"}) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The pool is not ready. `kubectl describe servicepool` says why.

      - alert: ServicePoolObjectiveMissed
        # The sizer aims to spend the whole allowance of misses, so only twice that is news.
        expr: |
          (
            sum by (namespace, pool, qos_class) (increase(servicepool_requests_total{outcome=~"Late|TimedOut"}[1h]))
            > 10
          )
          / sum by (namespace, pool, qos_class) (
            increase(servicepool_requests_total{outcome=~"InTime|Late|TimedOut"}[1h])
          )
          > 2 * (1 - max by (namespace, pool, qos_class) (servicepool_objective_ratio))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Twice as many requests are late as the objective allows. See the pool's ObjectiveReachable condition.

      - alert: ServicePoolQueueStuck
        expr: |
          max by (namespace, pool, qos_class) (
            servicepool_oldest_wait_seconds > servicepool_objective_wait_seconds
          ) > 900
          unless sum by (namespace, pool, qos_class) (increase(servicepool_wait_seconds_count[15m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Requests are overdue, and none was granted in 15 minutes. A waiting claim says what it lacks.

      - alert: ServicePoolQuotaFull
        expr: max by (namespace, qos_class) (servicepool_quota_used >= (servicepool_quota_limit > 0))
        for: 30m
        labels: {severity: info}
        annotations:
          summary: The namespace is at its class's quota, so further requests wait or are refused.

      - alert: ServicePoolReservationAtRisk
        expr: sum by (namespace, pool) (servicepool_reservations_at_risk) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: A reservation may not get its instances. Its AtRisk condition says why.
