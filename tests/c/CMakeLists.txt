target_compile_definitions(c_tests PRIVATE
  WARPKILN_LIBRARY="$<TARGET_FILE:warpkiln_shared>" WARPKILN_NM="${CMAKE_NM}"
  WARPKILN_SOURCE_FOLDER="${PROJECT_SOURCE_DIR}" WARPKILN_VERSION="${PROJECT_VERSION}")
add_dependencies(c_tests warpkiln_shared)

foreach(device cpu sim:sm_90a)
  add_test(NAME ExampleKernels.PagedDecode/${device} COMMAND paged_decode ${device})
  set_tests_properties(ExampleKernels.PagedDecode/${device} PROPERTIES
    LABELS c ENVIRONMENT WARPKILN_CACHE_DIR=${PROJECT_BINARY_DIR}/test-cache)
endforeach()
add_dependencies(c_tests paged_decode)
