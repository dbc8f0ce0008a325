# A fedslice source for one container, with a slice for each namespace that runs it.
# Limits come from kube-state-metrics, and usage from the kubelet's cAdvisor.
prometheus: http://localhost:9090
slice_label: namespace
step: 1m
since: 7d
sla: 200ms
# auth: {token_env: PROMETHEUS_TOKEN}

variables:
  container: amf
  # The container's own histogram of latencies, without _bucket, _sum or _count.
  histogram: http_request_duration_seconds
  # At least four scrape intervals.
  window: 2m

# Limits, usage and load are those of one pod, on average.
columns:
  latency_seconds: >
    sum by (namespace) (rate(${histogram}_sum{container="$container"}[$window]))
    / sum by (namespace) (rate(${histogram}_count{container="$container"}[$window]))
  requests_per_second: >
    avg by (namespace) (
      sum by (namespace, pod) (rate(${histogram}_count{container="$container"}[$window])))
  cpu_limit_cores: >
    avg by (namespace) (kube_pod_container_resource_limits{container="$container", resource="cpu"})
  memory_limit_bytes: >
    avg by (namespace) (
      kube_pod_container_resource_limits{container="$container", resource="memory"})
  cpu_usage_cores: >
    avg by (namespace) (rate(container_cpu_usage_seconds_total{container="$container"}[$window]))
  memory_usage_bytes: >
    avg by (namespace) (container_memory_working_set_bytes{container="$container"})
