# A task that needs the whole node is passed three times. Then only what ends in time may start.
#
#   skerry simulate -f backfill.yaml --html timeline.html
name: backfill
cluster:
  budget: {memory: 4G, cores: 4}
  overtake: 3
tasks:
  - {name: first, estimate: 20s}
  - {name: large, cores: 4, estimate: 8s}
  - {name: long, count: 5, estimate: 12s}
  - {name: short, count: 6, estimate: 4s}
