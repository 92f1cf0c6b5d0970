# Two small nodes. Work in "batch" shares them fairly, and yields to a peer that has less.
nodes:
  - {name: n, count: 2, memory: 4G, cores: 4}
classes:
  - {name: batch}
default_class: batch
defaults: {memory: 1G, cores: 1}
