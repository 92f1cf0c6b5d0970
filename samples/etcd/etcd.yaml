# Three real etcd members, and a test that kills their leader. Debian has etcd and etcdctl in
# etcd-server and etcd-client.
gang: true
cluster:
  nodes: [{name: n, count: 3, memory: 512M, cores: 2}]
defaults: {memory: 256M, timeout: 2m}
tasks:
  - name: etcd
    count: 3
    service: true
    place: {unique: node}
    ports: [client, peer]
    grace: 0s     # members that stop together would wait to hand over to each other
    ready: {command: 'etcdctl --endpoints "127.0.0.1:$SKERRY_PORT_CLIENT" endpoint health'}
    command:
      - sh
      - -c
      - exec etcd --data-dir="$TMPDIR/data" "$@"
      - etcd
      - --name=m${SKERRY_INDEX}
      - --listen-client-urls=http://127.0.0.1:${SKERRY_PORT_CLIENT}
      - --advertise-client-urls=http://127.0.0.1:${SKERRY_PORT_CLIENT}
      - --listen-peer-urls=http://127.0.0.1:${SKERRY_PORT_PEER}
      - --initial-advertise-peer-urls=http://127.0.0.1:${SKERRY_PORT_PEER}
      - "--initial-cluster=m0=http://${SKERRY_ADDR_ETCD_PEER_0},\
         m1=http://${SKERRY_ADDR_ETCD_PEER_1},m2=http://${SKERRY_ADDR_ETCD_PEER_2}"
      - --logger=zap
      - --log-level=error
  - name: failover
    after: [etcd]
    command: [./failover]
