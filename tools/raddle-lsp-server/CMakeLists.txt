raddle_add_tool(raddle-lsp-server MLIR SOURCES raddle-lsp-server.cpp LINK RaddleCompiler)
