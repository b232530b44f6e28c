raddle_add_library(RaddleScheduling LLVM
  SOURCES Annealing.cpp Bound.cpp Checker.cpp Encoding.cpp Greedy.cpp Orders.cpp Preferences.cpp
          Search.cpp Solver.cpp Text.cpp Timing.cpp Validate.cpp Walk.cpp Z3Engine.cpp
  LINK RaddleSupport ${CMAKE_DL_LIBS})
target_include_directories(RaddleScheduling SYSTEM PRIVATE ${RADDLE_Z3_INCLUDE_DIR})
set_property(SOURCE Z3Engine.cpp PROPERTY COMPILE_DEFINITIONS RADDLE_Z3="${RADDLE_Z3_FILE}")
