# For `promtool test rules`. The series have one sample a minute.
rule_files: [../../../deploy/helm/passmill/files/alerts.yaml]
tests:
  # One daemon is enough.
  - interval: 1m
    input_series:
      - series: up{job="passmill", instance="a"}
        values: 0x20
      - series: up{job="passmill", instance="b"}
        values: 1x9 0x10
    alert_rule_test:
      - {alertname: PassmillDown, eval_time: 11m}
      - alertname: PassmillDown
        eval_time: 12m
        exp_alerts:
          - exp_labels: {job: passmill, severity: critical}
            exp_annotations:
              summary: No daemon answers Prometheus.

  # With no pod at all, there is no series.
  - interval: 1m
    alert_rule_test:
      - alertname: PassmillDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: {job: passmill, severity: critical}
            exp_annotations:
              summary: No daemon answers Prometheus.

  # A restart is not an outage.
  - interval: 1m
    input_series:
      - series: up{job="passmill", instance="a"}
        values: 0x30
      - series: up{job="passmill", instance="b"}
        values: 0x5 1x25
    alert_rule_test:
      - {alertname: PassmillReplicaDown, eval_time: 14m}
      - alertname: PassmillReplicaDown
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: passmill, instance: a, severity: warning}
            exp_annotations:
              summary: This daemon does not answer Prometheus. See its log.

  # Code that does not compile is not a refusal.
  - interval: 1m
    input_series:
      - series: passmill_requests_total{job="passmill", instance="a", outcome="ok"}
        values: 0+50x60
      - series: passmill_requests_total{job="passmill", instance="a", outcome="error"}
        values: 0+50x60
      - series: passmill_requests_total{job="passmill", instance="a", outcome="overloaded"}
        values: 0+1x20 40+20x40
    alert_rule_test:
      - {alertname: PassmillRefusingRequests, eval_time: 30m}
      - alertname: PassmillRefusingRequests
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: Over 5% of requests are turned away. Add workers or replicas.

  # Waits are short for 20 minutes, then half of them are long.
  - interval: 1m
    input_series:
      - series: passmill_queue_wait_seconds_bucket{job="passmill", instance="a", le="10"}
        values: 0+10x20 205+5x40
      - series: passmill_queue_wait_seconds_bucket{job="passmill", instance="a", le="30"}
        values: 0+10x61
      - series: passmill_queue_wait_seconds_bucket{job="passmill", instance="a", le="+Inf"}
        values: 0+10x61
    alert_rule_test:
      - {alertname: PassmillQueueSlow, eval_time: 34m}
      - alertname: PassmillQueueSlow
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: One job in ten waits over 10 s for a worker. Add workers or replicas.

  # Neither a queue that moves nor an idle daemon is stuck.
  - interval: 1m
    input_series:
      - series: passmill_queue_depth{job="passmill", instance="a"}
        values: 5x60
      - series: passmill_queue_wait_seconds_count{job="passmill", instance="a"}
        values: 0+1x20 20x40
      - series: passmill_queue_depth{job="passmill", instance="b"}
        values: 0x60
      - series: passmill_queue_wait_seconds_count{job="passmill", instance="b"}
        values: 7x60
    alert_rule_test:
      - {alertname: PassmillQueueStuck, eval_time: 33m}
      - alertname: PassmillQueueStuck
        eval_time: 36m
        exp_alerts:
          - exp_labels: {job: passmill, instance: a, severity: critical}
            exp_annotations:
              summary: Jobs are waiting, and this daemon has started none for 15 minutes.

  # Cancelled jobs and a few crashes are normal.
  - interval: 1m
    input_series:
      - series: passmill_worker_restarts_total{job="passmill", instance="a", reason="cancelled"}
        values: 0+9x60
      - series: passmill_worker_restarts_total{job="passmill", instance="a", reason="crash"}
        values: 0+0.5x20 15+5x40
    alert_rule_test:
      - {alertname: PassmillWorkersDying, eval_time: 30m}
      - alertname: PassmillWorkersDying
        eval_time: 40m
        exp_alerts:
          - exp_labels: {job: passmill, instance: a, severity: warning}
            exp_annotations:
              summary: Workers keep crashing or being killed. Check the memory limit, and the log for crashes.

  # One is too many.
  - interval: 1m
    input_series:
      - series: passmill_cache_mismatches_total{job="passmill", instance="a"}
        values: 0x9 1x10
    alert_rule_test:
      - {alertname: PassmillCacheMismatch, eval_time: 9m}
      - alertname: PassmillCacheMismatch
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: passmill, instance: a, severity: critical}
            exp_annotations:
              summary: A cached binary differed from a recompile. The log has its key.

  # One damaged entry is not a bad disk.
  - interval: 1m
    input_series:
      - series: passmill_cache_faults_total{job="passmill", instance="a"}
        values: 0+1x30
      - series: passmill_cache_faults_total{job="passmill", instance="b"}
        values: 0 1x30
    alert_rule_test:
      - {alertname: PassmillCacheFaults, eval_time: 14m}
      - alertname: PassmillCacheFaults
        eval_time: 17m
        exp_alerts:
          - exp_labels: {job: passmill, instance: a, severity: warning}
            exp_annotations:
              summary: Cache entries are corrupt or cannot be written. Check the disk.

  # A short outage passes.
  - interval: 1m
    input_series:
      - series: passmill_shared_cache_up{job="passmill", instance="a"}
        values: 0x20
      - series: passmill_shared_cache_up{job="passmill", instance="b"}
        values: 0x5 1x15
    alert_rule_test:
      - {alertname: PassmillSharedCacheDown, eval_time: 9m}
      - alertname: PassmillSharedCacheDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: passmill, instance: a, severity: warning}
            exp_annotations:
              summary: This daemon cannot read from the shared cache, or cannot write to it. Its log says why.

  # An unreachable Redis has its own alert.
  - interval: 1m
    input_series:
      - series: passmill_shared_cache_errors_total{job="passmill", instance="a", kind="corrupt"}
        values: 0+1x30
      - series: passmill_shared_cache_errors_total{job="passmill", instance="a", kind="unreachable"}
        values: 0+1x30
    alert_rule_test:
      - {alertname: PassmillSharedCacheRejects, eval_time: 14m}
      - alertname: PassmillSharedCacheRejects
        eval_time: 17m
        exp_alerts:
          - exp_labels: {job: passmill, instance: a, kind: corrupt, severity: warning}
            exp_annotations:
              summary: The shared cache refuses calls or returns bad entries. Check its permissions, its space and who writes to it.

  # The daemon counts a bad file once.
  - interval: 1m
    input_series:
      - series: passmill_reload_failures_total{job="passmill", instance="a"}
        values: 0x9 1x50
    alert_rule_test:
      - {alertname: PassmillReloadFailed, eval_time: 9m}
      - alertname: PassmillReloadFailed
        eval_time: 50m
        exp_alerts:
          - exp_labels: {job: passmill, instance: a, severity: warning}
            exp_annotations:
              summary: A certificate or the token file is broken. The old certificate stays in use, and only the good lines of the token file work.

  # One build of 400 files in ten minutes, and someone who compiles a file each minute.
  - interval: 1m
    input_series:
      - series: passmill_launcher_missing_tools_total{job="passmill", instance="a", tool="cicc", version="CUDA 12.8.93", digest="0123456789ab"}
        values: 1+40x10 401x80
      - series: passmill_launcher_missing_tools_total{job="passmill", instance="a", tool="clang", version="LLVM 23.0.0", digest="ba9876543210"}
        values: 1+1x90
    alert_rule_test:
      - {alertname: PassmillToolchainMissing, eval_time: 15m}
      - alertname: PassmillToolchainMissing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {tool: cicc, version: CUDA 12.8.93, digest: 0123456789ab, severity: warning}
            exp_annotations:
              summary: Clients run cicc CUDA 12.8.93 themselves, since no daemon has it. Add it with --toolchain.
      - {alertname: PassmillToolchainMissing, eval_time: 80m}

  # Replicas agree for 70 minutes, then one differs for longer than a rollout takes.
  - interval: 1m
    input_series:
      - series: passmill_toolchain_info{job="passmill", instance="a", toolchain="old"}
        values: 1x140
      - series: passmill_toolchain_info{job="passmill", instance="b", toolchain="old"}
        values: 1x69 stale
      - series: passmill_toolchain_info{job="passmill", instance="b", toolchain="new"}
        values: _x70 1x70
    alert_rule_test:
      - {alertname: PassmillToolchainsDiffer, eval_time: 125m}
      - alertname: PassmillToolchainsDiffer
        eval_time: 131m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The replicas have different toolchains, so they share no results.
