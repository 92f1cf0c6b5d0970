# The word count for `--on slurm`, where the nodes are not ours to fail: a worker is killed instead.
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
  - {after: worker, at: 700ms, kill: worker.1, for: 200ms}
