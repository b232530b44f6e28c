find_package(GTest REQUIRED)
add_subdirectory(unit)

configure_file(lit.site.cfg.py.in lit.site.cfg.py @ONLY)
configure_file(lit.unit.cfg.py.in unit/lit.site.cfg.py @ONLY)
file(CREATE_LINK ${LLVM_TOOLS_BINARY_DIR}/lit ${PROJECT_BINARY_DIR}/bin/lit SYMBOLIC)
