raddle_add_unit_test(CAPITests
  SOURCES CompileTest.cpp LinkTest.cpp RunTest.cpp ThreadsTest.cpp LINK raddle)
