skerry_library(runner
  SOURCES commands/audience.c commands/control.c commands/doctor.c commands/dry_run.c
          commands/foreground.c commands/logs.c commands/node.c commands/onlooker.c
          commands/options.c commands/report.c commands/run.c commands/schema.c commands/serve.c
          commands/simulate.c commands/sources.c commands/status.c commands/submit.c commands/top.c
          commands/visit.c commands/wait.c commands/workload.c
          engine/adoption.c engine/agenda.c engine/attempt.c engine/control.c engine/course.c
          engine/delays.c engine/driver.c engine/ending.c engine/engine.c engine/event.c
          engine/faults.c engine/host.c engine/idle.c engine/keepers.c engine/loop.c engine/orphans.c
          engine/parts.c engine/plan.c engine/ports.c engine/restore.c engine/rig.c engine/signals.c
          engine/simulator.c engine/slots.c engine/snapshot.c engine/spawning.c engine/strike.c
          engine/terms.c engine/threads.c engine/words.c
          help/bash.c help/help.c help/man.c help/plain.c help/zsh.c
          protocol/client.c protocol/driving.c protocol/listener.c protocol/rpc.c protocol/session.c
          protocol/steering.c
          report/board.c report/console.c report/excerpt.c report/html.c report/junit.c
          report/line.c report/live.c report/markup.c report/merge.c report/outlet.c report/replay.c
          report/reports.c report/summary.c report/tail.c report/tallies.c report/text.c
          report/timeline.c report/waits.c
          server/archive.c server/intake.c server/journal.c server/leeway.c
          server/recovery.c server/seat.c
          server/server.c server/shape.c
          slurm/batch.c slurm/courier.c slurm/deal.c slurm/front.c slurm/inside.c slurm/merger.c
          slurm/node.c slurm/outposts.c slurm/sizing.c slurm/tools.c slurm/watch.c slurm/wishes.c
          store/codec.c store/event_log.c store/event_reader.c store/history.c store/home.c
          store/record.c store/recorder.c store/run_folder.c store/spec.c store/state.c
          suite/choice.c suite/ctest.c suite/fixtures.c suite/listing.c suite/shard.c
  USES skerry_launch skerry_sched PkgConfig::UV PkgConfig::SQLITE PkgConfig::EXPAT
       PkgConfig::CURSES)
target_compile_definitions(skerry_runner
  PUBLIC SKERRY_VERSION="${PROJECT_VERSION}" SKERRY_HELPER_DIR="${HELPER_DIR}")

# The HTML report's style sheet, as the bytes of an array.
file(READ report/report.css style HEX)
string(REGEX REPLACE ".." "0x\\0," style ${style})
file(CONFIGURE OUTPUT report_css.inc CONTENT "${style}\n")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS report/report.css)
target_include_directories(skerry_runner PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

skerry_program(skerry bin main.c skerry_runner)

# The unit names the program by its path, which is known only at installation.
install(CODE "configure_file([[${CMAKE_CURRENT_SOURCE_DIR}/server/skerry.service.in]]
  \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/share/systemd/user/skerry.service\"
  @ONLY NO_SOURCE_PERMISSIONS)")
