set(lib ${PROJECT_SOURCE_DIR}/lib)
raddle_add_object_library(RaddleReaders LLVM SOURCES Readers.cpp LINK RaddleMLIR)
target_include_directories(RaddleReaders PRIVATE
  ${lib}/Dialect/Aref/Transforms ${lib}/Emulator ${lib}/Runtime
  ${PROJECT_SOURCE_DIR}/tools/raddle-run)
# In other builds the target is for clang-tidy.
set_target_properties(RaddleReaders PROPERTIES EXCLUDE_FROM_ALL ON)

if(RADDLE_SANITIZE MATCHES fuzzer)
  # The two files that read a mapping spare it the rest of the compiler.
  raddle_add_tool(raddle-fuzz-reader
    SOURCES ${lib}/Compiler/Mapping.cpp ${lib}/Dialect/Aref/Transforms/Pins.cpp
    LINK RaddleEmulator RaddleMLIR RaddleReaders RaddleRunValues RaddleScheduling)
  target_link_options(raddle-fuzz-reader PRIVATE -fsanitize=fuzzer)
endif()
