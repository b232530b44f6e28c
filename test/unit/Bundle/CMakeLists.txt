raddle_add_unit_test(BundleTests SOURCES ExprTest.cpp FormatTest.cpp LINK RaddleBundle)
target_compile_definitions(BundleTests PRIVATE INPUTS="${CMAKE_CURRENT_SOURCE_DIR}/Inputs")
