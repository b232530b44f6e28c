raddle_add_library(RaddleExport LLVM
  SOURCES ExportC.cpp Link.cpp Object.cpp Plan.cpp
  LINK RaddleBundle RaddleSupport RaddleTarget)
