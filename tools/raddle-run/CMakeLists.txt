raddle_add_tool(raddle-run LLVM
  SOURCES Files.cpp HostArray.cpp Npy.cpp Options.cpp PtxBundle.cpp RunBundle.cpp Values.cpp
          raddle-run.cpp
  LINK RaddleEmulator RaddleRuntime)
