skerry_library(conf
  SOURCES arena.c cluster.c cluster_file.c document.c each.c error.c fault.c fields.c graph.c
          input.c job.c job_file.c key.c links.c place.c task.c test.c units.c value.c variable.c
          wiring.c
  USES PkgConfig::GLIB PkgConfig::JANSSON PkgConfig::YAML)

# Everything of Skerry's own uses conf; the evaluators that tests and samples run do not.
if(SKERRY_SANITIZE)
  set(sanitize -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
               $<$<BOOL:${SKERRY_FUZZ}>:-fsanitize=fuzzer-no-link>)
  target_compile_options(skerry_conf PUBLIC ${sanitize})
  target_link_options(skerry_conf PUBLIC ${sanitize})
endif()
