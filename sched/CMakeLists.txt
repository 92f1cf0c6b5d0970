skerry_library(sched SOURCES queue.c USES skerry_conf)
