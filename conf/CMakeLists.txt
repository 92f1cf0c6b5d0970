skerry_library(conf
  SOURCES arena.c cluster.c each.c error.c input.c job.c key.c task.c units.c variable.c
  USES PkgConfig::GLIB)

# Everything of Skerry's own uses conf; the evaluators that tests and samples run do not.
if(SKERRY_SANITIZE)
  set(sanitize -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
  target_compile_options(skerry_conf PUBLIC ${sanitize})
  target_link_options(skerry_conf PUBLIC ${sanitize})
endif()
