target_sources(emit_tests PRIVATE hip_on_host.cpp)
target_compile_definitions(emit_tests PRIVATE HIP_BUILTINS="${CMAKE_CURRENT_SOURCE_DIR}/hip_builtins.h")
