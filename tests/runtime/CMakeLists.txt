# The driver that the tests of the CUDA path open.
find_path(CUDA_HEADER_FOLDER cuda.h HINTS $ENV{CUDA_HOME}/include /usr/local/cuda/include)
add_library(stand_in_cuda MODULE stand_in_cuda.cpp)
target_include_directories(stand_in_cuda PRIVATE ${PROJECT_SOURCE_DIR}/tests)
if(CUDA_HEADER_FOLDER)
  target_include_directories(stand_in_cuda SYSTEM PRIVATE ${CUDA_HEADER_FOLDER})
endif()
add_dependencies(runtime_tests stand_in_cuda)
target_compile_definitions(runtime_tests PRIVATE STAND_IN_CUDA="$<TARGET_FILE:stand_in_cuda>")
