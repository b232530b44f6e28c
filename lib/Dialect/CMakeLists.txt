raddle_add_library(RaddleDialects MLIR
  SOURCES
    Aref/IR/ArefDialect.cpp
    Aref/IR/ArefOps.cpp
    Tile/IR/TileDialect.cpp
    Tile/IR/TileOps.cpp
    TileGPU/IR/Geometry.cpp
    TileGPU/IR/TileGPUDialect.cpp
    TileGPU/IR/TileGPUOps.cpp
  LINK RaddleLayout RaddleTarget)
