nodes:
  - {name: n, count: 2, memory: 2G, cores: 1, rack: /a/b, pool: fast,
     attributes: {zone: a, nets: [x, "*"]}, resources: {gpu: 1, disk: 2G}}
  - {}
pools: [{name: fast, parent: default}]
defaults:
  memory: 512M
  resources: {gpu: 1}
  place: {racks: [/a/*], balance: zone, attributes: {nets: y}, prefer: {unique: rack, exclusive: yes}}
heap_slack: 0.2
quantum: 4M
placement: greedy
eviction: machine
overtake: 0
classes:
  - {name: b, weight: 5, pool: default, ramp: {initial: 1, doubling: true}}
  - {name: r, policy: reserve, priority: 2}
default_class: b
allotment: 4G
active: {zone: [a]}
