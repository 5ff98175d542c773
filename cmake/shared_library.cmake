# libwarpkiln.so: the C interface, from the static library's own objects.
add_library(warpkiln_shared SHARED $<TARGET_OBJECTS:warpkiln>)
add_library(warpkiln::c ALIAS warpkiln_shared)
add_dependencies(warpkiln_shared warpkiln)
target_include_directories(warpkiln_shared INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(warpkiln_shared PRIVATE ${warpkiln_fmt} Threads::Threads ${CMAKE_DL_LIBS})
set(exports ${PROJECT_SOURCE_DIR}/cmake/exports.map)
# The CPU's threads and the loaded kernels last as long as the process, so `dlclose` must leave the code in place.
target_link_options(warpkiln_shared PRIVATE LINKER:--version-script=${exports} LINKER:-z,nodelete)
# The structs can grow, so the interface's own version never has to change.
set_target_properties(warpkiln_shared PROPERTIES
  OUTPUT_NAME warpkiln VERSION ${PROJECT_VERSION} SOVERSION 0 LINKER_LANGUAGE CXX LINK_DEPENDS ${exports})
