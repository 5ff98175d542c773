# Programs in C99 that know warpkiln only by its header and its shared library. Each checks its own result.
file(GLOB example_sources CONFIGURE_DEPENDS *.c)
foreach(source ${example_sources})
  cmake_path(GET source STEM example)
  add_executable(${example} ${source})
  set_target_properties(${example} PROPERTIES C_STANDARD 99 C_STANDARD_REQUIRED ON C_EXTENSIONS OFF)
  # A struct with padding could not grow safely: an older caller leaves anything there.
  target_compile_options(${example} PRIVATE -pedantic-errors -Wpadded -Werror=padded)
  target_link_libraries(${example} PRIVATE warpkiln::c m)
endforeach()

# Lessons in the tile language, which see only the public headers. Each takes a device, and checks its own result.
file(GLOB lesson_sources CONFIGURE_DEPENDS *.cpp)
add_custom_target(lessons)
foreach(source ${lesson_sources})
  cmake_path(GET source STEM lesson)
  add_executable(${lesson} ${source})
  target_link_libraries(${lesson} PRIVATE warpkiln::warpkiln)
  add_dependencies(lessons ${lesson})
endforeach()
