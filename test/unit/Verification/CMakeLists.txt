raddle_add_unit_test(RaddleVerificationTests MLIR
  SOURCES FallbackTest.cpp RandomProtocolTest.cpp ValidationTest.cpp
  LINK RaddleCompiler)
target_compile_definitions(RaddleVerificationTests
  PRIVATE RADDLE_EXAMPLES="${PROJECT_SOURCE_DIR}/examples")
