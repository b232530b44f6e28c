# The loops over elements are kept apart from MLIR, so that they are built with optimization.
raddle_add_library(RaddleRunValues LLVM
  SOURCES Files.cpp HostArray.cpp Npy.cpp Values.cpp
  LINK RaddleRuntime)

raddle_add_tool(raddle-run MLIR
  SOURCES Options.cpp PtxBundle.cpp RunBundle.cpp RunSource.cpp raddle-run.cpp
  LINK RaddleCompiler RaddleEmulator RaddleInterpreter RaddleRunValues)

# Linked after RaddleCompiler, so it is used only for what that does not define.
raddle_add_library(RaddleRunNoBackEnd MLIR SOURCES NoBackEnd.cpp)
target_link_libraries(raddle-run PRIVATE RaddleRunNoBackEnd)
