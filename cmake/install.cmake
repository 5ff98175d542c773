# What `cmake --install` puts in a prefix. Its files find each other by relative paths, so the prefix can be moved.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_files ${PROJECT_BINARY_DIR}/package)
set(cmake_folder ${CMAKE_INSTALL_LIBDIR}/cmake/warpkiln)
set(pkgconfig_folder ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

# Installs a library for find_package and for pkg-config, where it is `module` and links with `flags`.
function(warpkiln_install_library target module interface flags requirements)
  install(TARGETS ${target} EXPORT warpkiln INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  file(RELATIVE_PATH headers ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
  configure_file(cmake/warpkiln.pc.in ${package_files}/${module}.pc @ONLY)
  install(FILES ${package_files}/${module}.pc DESTINATION ${pkgconfig_folder})
endfunction()

# The static library leaves the system's fmt for its user to link.
set(linked_fmt "")
if(warpkiln_fmt STREQUAL "fmt::fmt")
  set(linked_fmt fmt)
endif()

install(DIRECTORY include/warpkiln TYPE INCLUDE)
# By its path, since -lwarpkiln would take the shared library, which has only the C interface.
warpkiln_install_library(warpkiln warpkiln C++20 [[${libdir}/libwarpkiln.a -pthread -ldl]] "${linked_fmt}")
if(WARPKILN_SHARED)
  set_target_properties(warpkiln_shared PROPERTIES EXPORT_NAME c)
  warpkiln_install_library(warpkiln_shared warpkiln-c C [[-L${libdir} -lwarpkiln]] "")
endif()
if(WARPKILN_CLI)
  install(TARGETS warpkiln_cli)
endif()

install(EXPORT warpkiln NAMESPACE warpkiln:: FILE warpkiln-targets.cmake DESTINATION ${cmake_folder})
configure_file(cmake/warpkiln-config.cmake.in ${package_files}/warpkiln-config.cmake @ONLY)
write_basic_package_version_file(${package_files}/warpkiln-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${package_files}/warpkiln-config.cmake ${package_files}/warpkiln-config-version.cmake
        DESTINATION ${cmake_folder})
