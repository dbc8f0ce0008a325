# Prometheus's alert rules for `fedslice serve MODEL --watch SOURCE.yaml`.
# List this file under rule_files, and scrape the console in a job named fedslice.
groups:
  - name: fedslice
    rules:
      - alert: SliceSlaAtRisk
        expr: fedslice_risk > 0.5
        labels: {severity: critical}
        annotations:
          summary: >-
            Slice {{ $labels.slice }} breaks its SLA with a probability of
            {{ $value | humanizePercentage }}.
          description: "`fedslice latency advise` gives the limits for its load."

      - alert: SliceOutOfHeadroom
        expr: fedslice_headroom < 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Slice {{ $labels.slice }} has more load than its limits bear in 95% of cases.

      - alert: SliceRiskUnknown
        # Only NaN differs from itself.
        expr: fedslice_risk != fedslice_risk
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Nobody knows whether slice {{ $labels.slice }} is safe.
          description: >-
            Its data is old or unlike any trained on, the model is stale, or it has no SLA.

      - alert: LatencyModelStale
        expr: fedslice_model_stale == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The latency model no longer fits slice {{ $labels.slice }}.
          description: "`fedslice latency score` says how, and `fedslice latency update` mends it."

      - alert: LatencySourceDown
        expr: fedslice_source_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: fedslice cannot read its source. The console's health page says why.

      - alert: LatencyWatcherDown
        expr: up{job="fedslice"} == 0 or absent(fedslice_source_up)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Nothing watches the slices' latency.
