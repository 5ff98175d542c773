target_compile_definitions(lang_tests PRIVATE WARPKILN_LESSON_FOLDER="${PROJECT_BINARY_DIR}/examples")
add_dependencies(lang_tests lessons)
