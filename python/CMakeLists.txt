find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
if(NOT nanobind_DIR)
  execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
endif()
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_core NOMINSIZE NB_SUPPRESS_WARNINGS backward.cpp matmul.cpp device_tensor.cpp dlpack.cpp
  module.cpp serving.cpp tracing.cpp)
target_compile_definitions(_core PRIVATE WARPKILN_PACKAGE_VERSION="${PROJECT_VERSION}")
target_link_libraries(_core PRIVATE warpkiln_internal)
# Another copy of warpkiln or fmt in the process must not stand in for this one.
target_link_options(_core PRIVATE LINKER:--exclude-libs,ALL)
if(in_wheel)
  install(TARGETS _core LIBRARY DESTINATION warpkiln)
  if(WARPKILN_CLI)
    install(TARGETS warpkiln_cli RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR})
  endif()
endif()

# With links to the Python sources beside the module, PYTHONPATH=<build folder>/python runs the package uninstalled.
set(package ${CMAKE_CURRENT_BINARY_DIR}/warpkiln)
set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
file(MAKE_DIRECTORY ${package})
file(GLOB python_sources CONFIGURE_DEPENDS warpkiln/*.py warpkiln/*.pyi warpkiln/py.typed)
foreach(source ${python_sources})
  cmake_path(GET source FILENAME name)
  file(CREATE_LINK ${source} ${package}/${name} SYMBOLIC)
endforeach()
