foreach(sample primes table)
  add_executable(${sample} c/${sample}.c)
endforeach()

# Skerry itself needs no Java, so the Java samples are built only where there is a JDK.
find_package(Java 11 QUIET COMPONENTS Development)
if(Java_FOUND)
  include(UseJava)
  set(CMAKE_JAVA_COMPILE_FLAGS -Xlint:all)
  if(SKERRY_WERROR)
    list(APPEND CMAKE_JAVA_COMPILE_FLAGS -Werror)
  endif()
  add_jar(samples java/demo/Deadlock.java java/demo/Hoard.java java/demo/Queens.java)
endif()
