skerry_library(sched
  SOURCES admission.c constraint.c evict.c hold.c ledger.c line.c nodes.c pass.c placement.c queue.c
          room.c share.c sieve.c slices.c why.c
  USES skerry_conf)
