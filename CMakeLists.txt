cmake_minimum_required(VERSION 3.22)
project(warpkiln VERSION 0.1.0 LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
find_package(fmt REQUIRED)
find_package(GTest REQUIRED)
find_package(Threads REQUIRED)

file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS src/*.cpp)
add_library(warpkiln STATIC ${library_sources})
target_include_directories(warpkiln PUBLIC include src)
target_compile_options(warpkiln PUBLIC -Wall -Wextra -Wno-missing-field-initializers)
target_link_libraries(warpkiln PUBLIC fmt::fmt Threads::Threads ${CMAKE_DL_LIBS})

# One test program for each folder, so that working on one does not build the rest.
file(GLOB test_folders LIST_DIRECTORIES true RELATIVE ${PROJECT_SOURCE_DIR}/tests CONFIGURE_DEPENDS tests/*)
foreach(folder ${test_folders})
  file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS tests/${folder}/*_test.cpp)
  if(test_sources)
    add_executable(${folder}_tests ${test_sources})
    target_include_directories(${folder}_tests PRIVATE tests)
    target_link_libraries(${folder}_tests PRIVATE warpkiln GTest::gmock GTest::gtest_main)
  endif()
endforeach()
add_subdirectory(tests/runtime)  # After runtime_tests is declared.

option(WARPKILN_PYTHON "Build the Python extension, the target _core" OFF)
if(WARPKILN_PYTHON)
  add_subdirectory(python)
endif()
