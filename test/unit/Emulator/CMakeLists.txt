raddle_add_unit_test(RaddleEmulatorTests
  SOURCES AsyncTest.cpp DriverTest.cpp Harness.cpp MemoryTest.cpp RacesTest.cpp ReaderTest.cpp
          RulesTest.cpp ScalarTest.cpp Tcgen05Test.cpp
          ThreadsTest.cpp UndefinedTest.cpp WgmmaTest.cpp
  LINK RaddleEmulator)
