# Code that does not compile is its author's business, so it raises none of these.
groups:
  - name: passmill
    rules:
      - alert: PassmillDown
        expr: max by (job, namespace) (up{job="passmill"}) == 0 or absent(up{job="passmill"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No daemon answers Prometheus.

      - alert: PassmillReplicaDown
        expr: up{job="passmill"} == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: This daemon does not answer Prometheus. See its log.

      - alert: PassmillRefusingRequests
        expr: |
          sum by (namespace) (rate(passmill_requests_total{job="passmill", outcome=~"overloaded|unavailable"}[5m]))
            / sum by (namespace) (rate(passmill_requests_total{job="passmill"}[5m])) > 0.05
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Over 5% of requests are turned away. Add workers or replicas.

      - alert: PassmillQueueSlow
        expr: |
          histogram_quantile(0.9,
            sum by (namespace, le) (rate(passmill_queue_wait_seconds_bucket{job="passmill"}[5m]))) > 10
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: One job in ten waits over 10 s for a worker. Add workers or replicas.

      - alert: PassmillQueueStuck
        expr: |
          passmill_queue_depth{job="passmill"} > 0
            and rate(passmill_queue_wait_seconds_count{job="passmill"}[5m]) == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Jobs are waiting, and this daemon has started none for 15 minutes.

      - alert: PassmillWorkersDying
        expr: |
          sum without (reason) (increase(passmill_worker_restarts_total{job="passmill", reason=~"crash|killed"}[10m])) > 10
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Workers keep crashing or being killed. Check the memory limit, and the log for crashes.

      - alert: PassmillCacheMismatch
        expr: increase(passmill_cache_mismatches_total{job="passmill"}[1h]) > 0
        labels: {severity: critical}
        annotations:
          summary: A cached binary differed from a recompile. The log has its key.

      - alert: PassmillCacheFaults
        expr: rate(passmill_cache_faults_total{job="passmill"}[5m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Cache entries are corrupt or cannot be written. Check the disk.

      - alert: PassmillSharedCacheDown
        expr: passmill_shared_cache_up{job="passmill"} == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: This daemon cannot read from the shared cache, or cannot write to it. Its log says why.

      - alert: PassmillSharedCacheRejects
        expr: rate(passmill_shared_cache_errors_total{job="passmill", kind=~"refused|corrupt"}[5m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The shared cache refuses calls or returns bad entries. Check its permissions, its space and who writes to it.

      - alert: PassmillReloadFailed
        expr: increase(passmill_reload_failures_total{job="passmill"}[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: A certificate or the token file is broken. The old certificate stays in use, and only the good lines of the token file work.

      # One developer's own compiler does not raise it, and a build of some size does.
      - alert: PassmillToolchainMissing
        expr: |
          sum by (namespace, tool, version, digest) (increase(passmill_launcher_missing_tools_total{job="passmill"}[1h])) > 100
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Clients run {{ $labels.tool }} {{ $labels.version }} themselves, since no daemon has it. Add it with --toolchain.

      - alert: PassmillToolchainsDiffer
        expr: count by (namespace) (count by (namespace, toolchain) (passmill_toolchain_info{job="passmill"} == 1)) > 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The replicas have different toolchains, so they share no results.
