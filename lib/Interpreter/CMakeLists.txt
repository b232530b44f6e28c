# The loops over elements do without MLIR, so that they are built with optimization.
raddle_add_library(RaddleInterpreterNumeric LLVM
  SOURCES
    Numeric/Access.cpp
    Numeric/Compute.cpp
    Numeric/Element.cpp
    Numeric/Elementwise.cpp
    Numeric/FloatFunctions.cpp
    Numeric/IntegerFunctions.cpp
    Numeric/Tile.cpp)
# Every operation rounds, also on a host that has a fused multiply-add.
target_compile_options(RaddleInterpreterNumeric PRIVATE -ffp-contract=off)

raddle_add_library(RaddleInterpreter MLIR
  SOURCES
    ArefHandlers.cpp
    ArithHandlers.cpp
    ArrayHandlers.cpp
    Census.cpp
    ControlHandlers.cpp
    Interpreter.cpp
    Machine.cpp
    TileGPUHandlers.cpp
    TileHandlers.cpp
  LINK RaddleDialects RaddleInterpreterNumeric)
