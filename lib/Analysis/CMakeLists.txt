raddle_add_library(RaddleAnalysis MLIR
  SOURCES
    Dependences.cpp
    IndexFacts.cpp
    Protocol.cpp
    ProtocolBorrows.cpp
    ProtocolLiveness.cpp
    ProtocolTree.cpp
    ProtocolValues.cpp
    ValueFlow.cpp
  LINK RaddleDialects)
