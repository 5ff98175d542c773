target_compile_definitions(project_tests PRIVATE WARPKILN_SOURCE_FOLDER="${PROJECT_SOURCE_DIR}")
