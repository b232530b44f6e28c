raddle_add_library(RaddleTileGPUToLLVM MLIR
  SOURCES
    TileGPUToLLVM/Addressing.cpp
    TileGPUToLLVM/Copies.cpp
    TileGPUToLLVM/DirectAccesses.cpp
    TileGPUToLLVM/Elementwise.cpp
    TileGPUToLLVM/Emitter.cpp
    TileGPUToLLVM/Float8.cpp
    TileGPUToLLVM/FmaDot.cpp
    TileGPUToLLVM/Lowering.cpp
    TileGPUToLLVM/Math.cpp
    TileGPUToLLVM/Preconditions.cpp
    TileGPUToLLVM/Registers.cpp
    TileGPUToLLVM/SharedAddresses.cpp
    TileGPUToLLVM/SharedMemory.cpp
    TileGPUToLLVM/Streams.cpp
    TileGPUToLLVM/TensorMemory.cpp
    TileGPUToLLVM/WarpDots.cpp
  LINK RaddleTransforms)

raddle_add_library(RaddleTileGPUToNVVM MLIR
  SOURCES
    TileGPUToNVVM/Accesses.cpp
    TileGPUToNVVM/Barriers.cpp
    TileGPUToNVVM/Descriptors.cpp
    TileGPUToNVVM/MmaSync.cpp
    TileGPUToNVVM/Ptx.cpp
    TileGPUToNVVM/Tcgen05.cpp
    TileGPUToNVVM/TileGPUToNVVM.cpp
    TileGPUToNVVM/Tma.cpp
    TileGPUToNVVM/Wgmma.cpp
  LINK RaddleTileGPUToLLVM)

raddle_add_library(RaddleTileGPUToROCDL MLIR
  SOURCES
    TileGPUToROCDL/Accesses.cpp
    TileGPUToROCDL/Arithmetic.cpp
    TileGPUToROCDL/TileGPUToROCDL.cpp
  LINK RaddleTileGPUToLLVM)
