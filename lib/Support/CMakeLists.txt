raddle_add_library(RaddleSupport LLVM SOURCES Text.cpp)
