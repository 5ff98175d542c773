file(GLOB file_sources CONFIGURE_DEPENDS files/*.cpp)
add_library(warpkiln_files STATIC ${file_sources})
target_include_directories(warpkiln_files PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(warpkiln_files PUBLIC warpkiln_internal PRIVATE nlohmann_json::nlohmann_json)

# The benchmark's cases are built in, as a string literal.
set(cases ${PROJECT_SOURCE_DIR}/bench/attention.csv)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${cases})
file(READ ${cases} cases_text)
file(CONFIGURE OUTPUT generated/attention_cases.inc CONTENT "R\"csv(@cases_text@)csv\"\n" @ONLY)

file(GLOB_RECURSE command_sources CONFIGURE_DEPENDS *.cpp)
list(REMOVE_ITEM command_sources ${file_sources} ${CMAKE_CURRENT_SOURCE_DIR}/main.cpp)
add_library(warpkiln_commands STATIC ${command_sources})
target_include_directories(warpkiln_commands PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
target_link_libraries(warpkiln_commands PUBLIC warpkiln_files)

add_executable(warpkiln_cli main.cpp)
set_target_properties(warpkiln_cli PROPERTIES OUTPUT_NAME warpkiln RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_compile_definitions(warpkiln_cli PRIVATE WARPKILN_VERSION="${PROJECT_VERSION}")
# Optimizing the parser would double the time that it takes to compile, and save nothing.
target_compile_options(warpkiln_cli PRIVATE -O0)
target_link_libraries(warpkiln_cli PRIVATE warpkiln_commands CLI11::CLI11)
install(TARGETS warpkiln_cli)
