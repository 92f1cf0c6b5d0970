skerry_library(launch
  SOURCES capture.c claim.c container.c feed.c folder.c jvm.c log.c message.c outcome.c program.c
          runtime.c spawn.c stray.c
  USES skerry_sandbox)

skerry_program(skerry-keeper ${HELPER_DIR} keeper_main.c skerry_launch)
