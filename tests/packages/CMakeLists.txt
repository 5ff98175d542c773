# A user's project, for scripts/check-packages. It takes warpkiln from the folder EMBEDDED, or else as installed.
cmake_minimum_required(VERSION 3.22)
project(user LANGUAGES C CXX)

if(EMBEDDED)
  set(WARPKILN_SHARED ON)
  add_subdirectory(${EMBEDDED} warpkiln)
else()
  find_package(warpkiln 0.1 REQUIRED)
endif()

add_executable(attention attention.cpp)
target_link_libraries(attention PRIVATE warpkiln::warpkiln)

add_executable(paged_decode paged_decode.c)
target_link_libraries(paged_decode PRIVATE warpkiln::c m)
