foreach(sample primes table)
  add_executable(${sample} c/${sample}.c)
endforeach()

add_library(digits MODULE c/digits.c)
set_target_properties(digits PROPERTIES PREFIX "")
target_include_directories(digits PRIVATE ${PROJECT_BINARY_DIR}/include)

# The same as a program, to compare with.
add_executable(digits-program c/digits.c)
set_target_properties(digits-program PROPERTIES OUTPUT_NAME digits)
target_include_directories(digits-program PRIVATE ${PROJECT_BINARY_DIR}/include)
target_compile_definitions(digits-program PRIVATE skerry_main=main)

if(Java_FOUND)
  file(GLOB sources CONFIGURE_DEPENDS java/demo/*.java)
  add_jar(samples ${sources})
endif()
