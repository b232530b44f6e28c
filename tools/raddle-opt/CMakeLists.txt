raddle_add_tool(raddle-opt MLIR SOURCES raddle-opt.cpp LINK RaddleCompiler)
# Plugins resolve Raddle's symbols against the executable.
set_target_properties(raddle-opt PROPERTIES ENABLE_EXPORTS ON)
