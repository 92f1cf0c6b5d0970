skerry_library(launch
  SOURCES capture.c claim.c container.c container_end.c container_start.c
          feed.c folder.c init.c jvm.c log.c matcher.c message.c
          outcome.c post.c program.c readiness.c runtime.c spawn.c staging.c stray.c warm.c
  USES skerry_sandbox)

skerry_program(skerry-keeper ${HELPER_DIR} keeper_main.c skerry_launch)
add_subdirectory(hosts)
