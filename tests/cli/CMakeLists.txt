target_sources(cli_tests PRIVATE ${PROJECT_SOURCE_DIR}/cli/bench/cases.cpp ${PROJECT_SOURCE_DIR}/cli/words.cpp)
target_include_directories(cli_tests PRIVATE ${PROJECT_BINARY_DIR}/cli/generated)
target_link_libraries(cli_tests PRIVATE warpkiln_files)
target_compile_definitions(cli_tests PRIVATE
  WARPKILN_COMMAND="$<TARGET_FILE:warpkiln_cli>" WARPKILN_EXAMPLE="$<TARGET_FILE:paged_decode>"
  WARPKILN_SOURCE_FOLDER="${PROJECT_SOURCE_DIR}")
add_dependencies(cli_tests warpkiln_cli paged_decode)
