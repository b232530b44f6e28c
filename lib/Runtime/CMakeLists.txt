raddle_add_library(RaddleRuntime
  SOURCES Arguments.cpp Call.cpp CudaDriver.cpp Device.cpp Driver.cpp Frame.cpp HipDriver.cpp
          Launch.cpp Load.cpp Overlap.cpp Plan.cpp Program.cpp Targets.cpp TensorMap.cpp
  LINK RaddleBundle ${CMAKE_DL_LIBS})

# This library is copied to machines that have another libstdc++, or none.
raddle_add_shared_library(raddle-rt SOURCES CApi.cpp)
target_link_libraries(raddle-rt PRIVATE RaddleRuntime)
target_compile_definitions(raddle-rt PRIVATE RADDLE_VERSION="${PROJECT_VERSION}")
if(NOT RADDLE_SANITIZE)
  target_link_options(raddle-rt PRIVATE -static-libstdc++)
endif()
raddle_export_c_api(raddle-rt)
