cmake_minimum_required(VERSION 3.25)
project(Raddle VERSION 0.1.0 LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

option(RADDLE_BUILD_TESTS "Build the unit tests and configure lit" ON)

list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)
include(RaddleDependencies)
include(AddRaddle)
include(LinkNvidiaTools)

add_subdirectory(include/raddle)
add_subdirectory(lib)
add_subdirectory(tools)
if(RADDLE_BUILD_TESTS)
  add_subdirectory(test)
endif()
