# One test program for each folder of tests/, so that working on one does not build the rest. Its tests carry the
# folder's name as a label: `ctest -L layout`.
include(GoogleTest)

file(GLOB test_folders LIST_DIRECTORIES true RELATIVE ${PROJECT_SOURCE_DIR}/tests CONFIGURE_DEPENDS tests/*)
foreach(folder ${test_folders})
  file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS tests/${folder}/*_test.cpp)
  if(NOT test_sources)
    continue()
  endif()
  add_executable(${folder}_tests ${test_sources})
  warpkiln_compile_by_folder(${folder}_tests)
  target_include_directories(${folder}_tests PRIVATE tests)
  # The tests' own code takes far longer to optimize than to run.
  target_compile_options(${folder}_tests PRIVATE $<$<CONFIG:Release>:-O0>)
  target_link_libraries(${folder}_tests PRIVATE warpkiln_internal GTest::gmock GTest::gtest_main)
  gtest_discover_tests(${folder}_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES
    PROPERTIES LABELS ${folder} ENVIRONMENT WARPKILN_CACHE_DIR=${PROJECT_BINARY_DIR}/test-cache)
  # What else the folder's program needs.
  if(EXISTS ${PROJECT_SOURCE_DIR}/tests/${folder}/CMakeLists.txt)
    add_subdirectory(tests/${folder})
  endif()
endforeach()
