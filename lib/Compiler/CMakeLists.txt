raddle_add_library(RaddleCodeObject LLVM SOURCES CodeObject.cpp LINK RaddleLld RaddleTarget)

raddle_add_library(RaddleCompiler MLIR
  SOURCES
    Assembler.cpp
    CodeGen.cpp
    Compiler.cpp
    Describe.cpp
    Findings.cpp
    LaunchPlan.cpp
    Mapping.cpp
    Page.cpp
    Pipelines.cpp
    Registration.cpp
    Report.cpp
    Search.cpp
    SourceFile.cpp
    Timeline.cpp
    Validation.cpp
    Variant.cpp
  LINK RaddleBundle RaddleCodeObject RaddleInterpreter RaddleTileGPUToNVVM RaddleTileGPUToROCDL
    RaddleTransforms ${CMAKE_DL_LIBS})
