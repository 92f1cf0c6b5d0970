skerry_library(runner
  SOURCES commands/doctor.c commands/foreground.c commands/options.c commands/run.c
          engine/engine.c engine/event.c engine/host.c engine/keepers.c engine/orphans.c
          engine/plan.c engine/signals.c
          report/console.c report/excerpt.c report/outlet.c report/text.c
          store/event_log.c store/home.c store/run_folder.c
  USES skerry_launch skerry_sched PkgConfig::UV PkgConfig::JANSSON)
target_compile_definitions(skerry_runner
  PUBLIC SKERRY_VERSION="${PROJECT_VERSION}" SKERRY_HELPER_DIR="${HELPER_DIR}")

skerry_program(skerry bin main.c skerry_runner)
