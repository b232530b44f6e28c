raddle_add_library(RaddleCompiler MLIR SOURCES Mapping.cpp Registration.cpp SourceFile.cpp LINK RaddleDialects)
