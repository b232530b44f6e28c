raddle_add_library(RaddleTarget LLVM SOURCES Target.cpp LINK RaddleLayout)
