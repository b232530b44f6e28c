raddle_add_library(RaddleAnalysis MLIR
  SOURCES Dependences.cpp IndexFacts.cpp ValueFlow.cpp
  LINK RaddleDialects)
