target_compile_definitions(c_tests PRIVATE
  WARPKILN_LIBRARY="$<TARGET_FILE:warpkiln_shared>" WARPKILN_NM="${CMAKE_NM}"
  WARPKILN_SOURCE_FOLDER="${PROJECT_SOURCE_DIR}" WARPKILN_VERSION="${PROJECT_VERSION}")
add_dependencies(c_tests warpkiln_shared)
