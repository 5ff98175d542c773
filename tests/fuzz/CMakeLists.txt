target_link_libraries(fuzz_tests PRIVATE warpkiln_files)
target_compile_definitions(fuzz_tests PRIVATE WARPKILN_SOURCE_FOLDER="${PROJECT_SOURCE_DIR}")
