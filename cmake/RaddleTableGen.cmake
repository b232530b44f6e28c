# Generates C++ and reference pages from TableGen. `raddle-docs` writes the pages to build/docs.

add_custom_target(raddle-docs ALL)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/docs)

# Runs mlir-tblgen on `source`. `output` is relative to the current binary folder.
function(_raddle_tablegen target source output)
  cmake_path(ABSOLUTE_PATH output BASE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  cmake_path(GET output FILENAME name)
  set(depfile ${CMAKE_CURRENT_BINARY_DIR}/${name}.d)
  list(TRANSFORM MLIR_INCLUDE_DIRS PREPEND -I OUTPUT_VARIABLE includes)
  add_custom_command(
    OUTPUT ${output}
    COMMAND mlir-tblgen ${ARGN} ${includes} -I${PROJECT_SOURCE_DIR}/include
            ${CMAKE_CURRENT_SOURCE_DIR}/${source} --write-if-changed -o ${output} -d ${depfile}
    DEPENDS ${source}
    DEPFILE ${depfile}
    COMMENT "Generating ${name}")
  add_custom_target(generate-${name} DEPENDS ${output})
  add_dependencies(${target} generate-${name})
endfunction()

# Generates `stem`.h.inc and `stem`.cpp.inc with mlir-tblgen's -gen-`kind`-decls and -defs.
function(raddle_tablegen source stem kind)
  _raddle_tablegen(RaddleGenerated ${source} ${stem}.h.inc -gen-${kind}-decls ${ARGN})
  _raddle_tablegen(RaddleGenerated ${source} ${stem}.cpp.inc -gen-${kind}-defs ${ARGN})
endfunction()

# Generates a dialect's class, ops, attributes and reference page from <Name>/IR/<Name>Ops.td.
function(raddle_add_dialect Name)
  string(TOLOWER ${Name} name)
  set(source ${Name}/IR/${Name}Ops.td)
  set(stem ${Name}/IR/${Name})
  file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${Name}/IR)
  raddle_tablegen(${source} ${stem}Dialect dialect -dialect=${name})
  raddle_tablegen(${source} ${stem}Ops op)
  raddle_tablegen(${source} ${stem}Attrs attrdef -attrdefs-dialect=${name})
  _raddle_tablegen(raddle-docs ${source} ${PROJECT_BINARY_DIR}/docs/${name}.md
                   -gen-dialect-doc -dialect=${name} -strip-prefix=::raddle::)
endfunction()

# Generates the passes of `folder`/Passes.td, and their reference page.
function(raddle_add_passes folder Name)
  string(TOLOWER ${Name} name)
  file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${folder})
  _raddle_tablegen(RaddleGenerated ${folder}/Passes.td ${folder}/${Name}Passes.h.inc
                   -gen-pass-decls -name ${Name})
  _raddle_tablegen(raddle-docs ${folder}/Passes.td ${PROJECT_BINARY_DIR}/docs/${name}-passes.md
                   -gen-pass-doc)
endfunction()
