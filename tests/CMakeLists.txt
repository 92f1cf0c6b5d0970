# A unit test links all of one library and nothing above it, so a wrong dependency fails here.
function(skerry_unit_test name library)
  add_executable(test_${name} unit/test_${name}.c)
  target_link_libraries(test_${name} PRIVATE "$<LINK_LIBRARY:WHOLE_ARCHIVE,skerry_${library}>"
                                             PkgConfig::CMOCKA)
  target_compile_options(test_${name} PRIVATE -Wno-unused-parameter)
  add_test(NAME ${name} COMMAND test_${name})
endfunction()

skerry_unit_test(units conf)
skerry_unit_test(each conf)
skerry_unit_test(queue sched)
skerry_unit_test(place sandbox)
skerry_unit_test(log launch)
skerry_unit_test(runtime launch)
skerry_unit_test(engine runner)

find_package(Threads REQUIRED)
foreach(program load probe)
  add_executable(${program} programs/${program}.c)
  target_link_libraries(${program} PRIVATE Threads::Threads)
endforeach()
