# Two users and a background class share the cluster.
#
#   skerry simulate --config cluster.yaml -f jobs.yaml --html timeline.html
name: archive
user: ops
class: background
tasks:
  - {name: pack, count: 12, estimate: 30s}
---
name: train
user: research
at: 10s
tasks:
  - {name: fit, count: 20, estimate: 15s}
---
name: tests
user: ci
at: 30s
tasks:
  - {name: unit, count: 12, estimate: 6s}
