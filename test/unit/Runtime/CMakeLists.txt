raddle_add_unit_test(RuntimeTests
  SOURCES ArgumentsTest.cpp CApiTest.cpp ConformanceTest.cpp DriverCallsTest.cpp
  LINK RaddleEmulator RaddleRuntime raddle-rt)
add_dependencies(RuntimeTests raddle-emulated-cuda)
target_compile_definitions(RuntimeTests PRIVATE
  EMULATED_CUDA="$<TARGET_FILE:raddle-emulated-cuda>")
