# Slice managers pinned to the nodes that hold their data. See docs/latency.md.
#
#   fedslice latency train --federation examples/latency_federation.yaml \
#       --preset amf --address HEAD:6379 --out model
#
# A node offers a resource with: ray start --address HEAD:6379 --resources '{"edge-site": 1}'
slices:
  - {name: broadband, path: /var/lib/kpis/broadband.csv, resource: core-site}
  - {name: sensors, path: /var/lib/kpis/sensors.parquet, resource: core-site}
  - {name: vehicles, path: /var/lib/kpis/amf.csv, resource: edge-site}
