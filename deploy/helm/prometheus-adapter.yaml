# Values for prometheus-adapter's chart: the metric on which passmill's chart scales.
# The lower bound on the divisor makes an idle pod report 0.
rules:
  custom:
    - seriesQuery: passmill_queue_wait_seconds_sum{namespace!="",pod!=""}
      resources:
        overrides:
          namespace: {resource: namespace}
          pod: {resource: pod}
      name:
        matches: ^passmill_queue_wait_seconds_sum$
        as: passmill_queue_wait_mean_seconds
      metricsQuery: >-
        sum by (<<.GroupBy>>) (rate(passmill_queue_wait_seconds_sum{<<.LabelMatchers>>}[2m]))
        / clamp_min(sum by (<<.GroupBy>>) (rate(passmill_queue_wait_seconds_count{<<.LabelMatchers>>}[2m])), 1e-9)
