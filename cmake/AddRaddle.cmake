# The functions that declare Raddle's libraries, tools and unit tests.
#
# Each takes a name, then:
#   SOURCES ...   the files to compile
#   LINK ...      the libraries to link
#   LLVM          uses LLVM's support code
#   MLIR          uses MLIR, the generated dialect headers and the precompiled header

function(_raddle_configure name)
  cmake_parse_arguments(ARG "LLVM;MLIR" "" "SOURCES;LINK" ${ARGN})
  target_sources(${name} PRIVATE ${ARG_SOURCES})
  target_include_directories(${name} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  # Executables take -fPIC too, or they could not share the precompiled header.
  set_target_properties(${name} PROPERTIES POSITION_INDEPENDENT_CODE OFF)
  target_compile_options(${name} PRIVATE -fPIC -Wall -Wextra -Wno-unused-parameter)
  # libstdc++ 12's stable_sort calls a function that it has itself deprecated.
  target_compile_options(${name} PRIVATE -Wno-deprecated-declarations)
  # What a program links is no part of its interface, which the installed package exports.
  get_target_property(type ${name} TYPE)
  set(scope PUBLIC)
  if(type STREQUAL EXECUTABLE)
    set(scope PRIVATE)
  endif()
  target_link_libraries(${name} ${scope} ${ARG_LINK})
  if(ARG_LLVM)
    target_link_libraries(${name} ${scope} RaddleLLVM)
  endif()
  if(ARG_MLIR)
    target_link_libraries(${name} ${scope} RaddleMLIR)
    target_compile_options(${name} PRIVATE ${RADDLE_MLIR_OPTIONS})
    add_dependencies(${name} RaddleGenerated)
    if(NOT name STREQUAL RaddlePCH)
      target_precompile_headers(${name} REUSE_FROM RaddlePCH)
    endif()
  endif()
endfunction()

function(raddle_add_library name)
  add_library(${name} STATIC)
  _raddle_configure(${name} ${ARGN})
endfunction()

function(raddle_add_object_library name)
  add_library(${name} OBJECT)
  _raddle_configure(${name} ${ARGN})
endfunction()

# Releases only add to the C API, so this is not meant to change.
set(RADDLE_SOVERSION 1)

function(raddle_add_shared_library name)
  add_library(${name} SHARED)
  set_target_properties(${name} PROPERTIES SOVERSION ${RADDLE_SOVERSION})
  _raddle_configure(${name} ${ARGN})
endfunction()

# Makes a shared library export the functions of raddle-c/ and nothing else.
function(raddle_export_c_api name)
  set(exports ${PROJECT_SOURCE_DIR}/cmake/exports.map)
  target_link_options(${name} PRIVATE LINKER:--version-script=${exports},--gc-sections)
  # A sanitizer's runtime is in the executable.
  if(NOT RADDLE_SANITIZE)
    target_link_options(${name} PRIVATE LINKER:--no-undefined)
  endif()
  target_include_directories(${name} INTERFACE $<INSTALL_INTERFACE:include>)
  set_target_properties(${name} PROPERTIES LINK_DEPENDS ${exports} INSTALL_RPATH $ORIGIN)
endfunction()

function(raddle_add_tool name)
  add_executable(${name})
  _raddle_configure(${name} ${ARGN})
endfunction()

# A GoogleTest program in build/test/unit, where lit finds it by the suffix "Tests".
function(raddle_add_unit_test name)
  raddle_add_tool(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE GTest::gtest_main)
  set_target_properties(${name} PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test/unit)
endfunction()

# Adds every folder below the current one that has a CMakeLists.txt.
function(raddle_add_subdirectories)
  file(GLOB lists CONFIGURE_DEPENDS */CMakeLists.txt)
  foreach(list ${lists})
    cmake_path(GET list PARENT_PATH folder)
    add_subdirectory(${folder})
  endforeach()
endfunction()

add_custom_target(RaddleGenerated)

# Code that drives MLIR spends its time inside libMLIR, so optimizing it only slows the build.
set(RADDLE_MLIR_OPTIONS -O0 CACHE STRING "Compiler options for code that uses MLIR")

file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/Precompiled.cpp CONTENT "")
raddle_add_library(RaddlePCH MLIR SOURCES ${PROJECT_BINARY_DIR}/Precompiled.cpp)
target_precompile_headers(RaddlePCH PRIVATE ${PROJECT_SOURCE_DIR}/cmake/Precompiled.h)
