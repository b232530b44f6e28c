raddle_add_library(RaddleBundle SOURCES ElementType.cpp Expr.cpp Serialization.cpp Verify.cpp)
