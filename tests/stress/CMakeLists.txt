add_dependencies(stress_tests stand_in_hip)
target_compile_definitions(stress_tests PRIVATE STAND_IN_HIP="$<TARGET_FILE:stand_in_hip>")
# The library's writes go through the test, which can then play a full disk.
target_link_options(stress_tests PRIVATE LINKER:--wrap=write)
