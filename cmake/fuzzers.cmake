# Instrumented code is slow to compile, so the fuzzers take only the sources that they reach.
file(GLOB fuzzed_sources CONFIGURE_DEPENDS
  cli/files/*.cpp src/ir/*.cpp src/layout/*.cpp src/numeric/*.cpp src/api/tensor*.cpp src/api/strided_copy.cpp)
add_library(warpkiln_fuzzed STATIC ${fuzzed_sources})
target_include_directories(warpkiln_fuzzed PUBLIC . include src tests)
target_compile_options(warpkiln_fuzzed PUBLIC -fsanitize=fuzzer-no-link)
target_link_libraries(warpkiln_fuzzed PUBLIC ${warpkiln_fmt} PRIVATE nlohmann_json::nlohmann_json)

file(GLOB fuzzer_sources CONFIGURE_DEPENDS tests/fuzz/*_fuzzer.cpp)
add_custom_target(fuzzers)
foreach(source ${fuzzer_sources})
  cmake_path(GET source STEM fuzzer)
  add_executable(${fuzzer} ${source})
  target_link_libraries(${fuzzer} PRIVATE warpkiln_fuzzed)
  target_link_options(${fuzzer} PRIVATE -fsanitize=fuzzer)
  add_dependencies(fuzzers ${fuzzer})
endforeach()
