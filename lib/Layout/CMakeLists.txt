raddle_add_library(RaddleLayout LLVM SOURCES RegisterLayout.cpp SharedLayout.cpp)
