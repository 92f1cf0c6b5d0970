# A word count that outlives a node. It is not a gang, so the rest run on while one worker is placed
# again. With `-e RECOVERY=off` the coordinator drops that worker's chunk, and the job fails.
cluster:
  nodes: [{name: n, count: 3, memory: 384M, cores: 2}]
  heartbeat: {interval: 200ms}
defaults:
  memory: 128M
  timeout: 2m
  jvm: {classpath: [../../build/samples/samples.jar]}
tasks:
  - name: coordinator
    jvm: {main: demo.Coordinator, args: ["${SKERRY_PORT_RPC}", 3]}
    ports: [rpc]
    ready: {port: rpc}
  - name: worker
    count: 3
    service: true
    after: [coordinator]
    jvm: {main: demo.Worker, args: ["${SKERRY_ADDR_COORDINATOR_RPC}"]}
    ready: {log: ^counting}
faults:
  - {after: worker, at: 700ms, fail_node: n2}
