file(GLOB file_sources CONFIGURE_DEPENDS files/*.cpp)
add_library(warpkiln_files STATIC ${file_sources})
warpkiln_compile_by_folder(warpkiln_files)
target_include_directories(warpkiln_files PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(warpkiln_files PUBLIC warpkiln_internal PRIVATE nlohmann_json::nlohmann_json)

# The benchmark's cases are built in, as a string literal.
foreach(kernel attention matmul)
  set(cases ${PROJECT_SOURCE_DIR}/bench/${kernel}.csv)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${cases})
  file(READ ${cases} cases_text)
  file(CONFIGURE OUTPUT generated/${kernel}_cases.inc CONTENT "R\"csv(@cases_text@)csv\"\n" @ONLY)
endforeach()

file(GLOB_RECURSE command_sources CONFIGURE_DEPENDS *.cpp)
list(REMOVE_ITEM command_sources ${file_sources})
add_executable(warpkiln_cli ${command_sources})
warpkiln_compile_by_folder(warpkiln_cli)
set_target_properties(warpkiln_cli PROPERTIES OUTPUT_NAME warpkiln RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_include_directories(warpkiln_cli PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
target_link_libraries(warpkiln_cli PRIVATE warpkiln_files CLI11::CLI11)
# Optimizing the parser would double the time that it takes to compile, and save nothing.
set_source_files_properties(main.cpp PROPERTIES
  COMPILE_OPTIONS -O0 COMPILE_DEFINITIONS WARPKILN_VERSION="${PROJECT_VERSION}")
