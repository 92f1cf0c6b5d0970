gang: true
retries: 1
tasks:
  - {name: a, count: 2, command: a, service: true, ports: [p], ready: {port: p, log: ^up, timeout: 1m}}
  - {name: b, after: [a, down], command: [b, "${SKERRY_ADDR_A_P_1}"], driver: true}
faults:
  - {name: down, after: a, at: 1s, for: 2s, kill: a.1}
  - {pause_node: n1}
