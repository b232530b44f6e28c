find_package(GTest REQUIRED)
add_subdirectory(fuzz)
add_subdirectory(unit)

# A test builds this example against the installed package. The target is for clang-tidy.
raddle_add_object_library(RaddlePluginExample MLIR
  SOURCES ${PROJECT_SOURCE_DIR}/examples/plugin/FastDots.cpp)
set_target_properties(RaddlePluginExample PROPERTIES EXCLUDE_FROM_ALL ON)

configure_file(lit.site.cfg.py.in lit.site.cfg.py @ONLY)
configure_file(lit.unit.cfg.py.in unit/lit.site.cfg.py @ONLY)
file(CREATE_LINK ${LLVM_TOOLS_BINARY_DIR}/lit ${PROJECT_BINARY_DIR}/bin/lit SYMBOLIC)
