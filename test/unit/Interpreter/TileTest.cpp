// The ops of the tile dialect.

#include "Harness.h"

#include "llvm/Support/FormatVariadic.h"

#include <bit>
#include <numeric>

using namespace raddle::interpreter;
using llvm::formatv;
using Ints = std::vector<int32_t>;

namespace {

Ints countFrom(int32_t first, size_t count) {
  Ints numbers(count);
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

/// The 2x3 tile that a load of `array` gives.
Ints loadTile(const Array &array, llvm::ArrayRef<int64_t> offsets, const std::string &suffix = "") {
  std::string type = "memref<", body = "%pad = arith.constant -1 : i32\n", list;
  for (auto [axis, offset] : llvm::enumerate(offsets)) {
    type += "?x";
    body += formatv("%o{0} = arith.constant {1} : index\n", axis, offset);
    list += formatv("{0}%o{1}", axis ? ", " : "", axis);
  }
  type += "i32>";
  body += formatv(R"(%x = tile.load %a[{0}] {1} : {2} -> tensor<2x3xi32>
                     tile.store %x, %out[%c0, %c0] : tensor<2x3xi32> -> memref<2x3xi32>)",
                  list, suffix, type);
  Ints out(6, 99);
  EXPECT_TRUE(interpret(makeKernel("%a: " + type + ", %out: memref<2x3xi32>", body),
                        {array, view(out, {2, 3})})
                  .succeeded());
  return out;
}

TEST(Load, PadsOnEverySide) {
  Ints elements = countFrom(1, 12);
  Array array = view(elements, {3, 4});
  EXPECT_EQ(loadTile(array, {1, 1}), (Ints{6, 7, 8, 10, 11, 12}));
  EXPECT_EQ(loadTile(array, {2, 2}), (Ints{11, 12, 0, 0, 0, 0}));
  EXPECT_EQ(loadTile(array, {-1, -2}, "pad %pad"), (Ints{-1, -1, -1, -1, -1, 1}));
  EXPECT_EQ(loadTile(array, {INT64_MAX, 0}), Ints(6, 0));
  EXPECT_EQ(loadTile(array, {0, INT64_MIN}), Ints(6, 0));
  EXPECT_EQ(loadTile({nullptr, {3, 0}, {0, 1}}, {0, 0}), Ints(6, 0));
}

TEST(Load, FollowsAxes) {
  Ints elements = countFrom(0, 24);
  Array array = view(elements, {3, 2, 4});
  EXPECT_EQ(loadTile(array, {1, 0, 1}), (Ints{9, 10, 11, 13, 14, 15}));
  EXPECT_EQ(loadTile(array, {0, 1, 2}, "axes [2, 0]"), (Ints{6, 14, 22, 7, 15, 23}));
  EXPECT_EQ(loadTile(array, {0, 2, 0}, "axes [2, 0] pad %pad"), Ints(6, -1));
  EXPECT_EQ(loadTile(array, {-1, 0, 0}), Ints(6, 0));
}

TEST(Load, FollowsStrides) {
  Ints elements = countFrom(0, 12);
  EXPECT_EQ(loadTile({&elements[11], {2, 3}, {-1, -4}}, {0, 0}), (Ints{11, 7, 3, 10, 6, 2}));
  EXPECT_EQ(loadTile({elements.data(), {2, 3}, {0, 2}}, {0, 0}), (Ints{0, 2, 4, 0, 2, 4}));
}

TEST(Load, ReadsAnyByteButZeroAsTrue) {
  std::vector<uint8_t> flags = {0, 1, 2, 255};
  EXPECT_TRUE(interpret(makeKernel("%a: memref<4xi1>", R"(
      %x = tile.load %a[%c0] : memref<4xi1> -> tensor<4xi1>
      tile.store %x, %a[%c0] : tensor<4xi1> -> memref<4xi1>)"),
                        {view(flags)})
                  .succeeded());
  EXPECT_EQ(flags, (std::vector<uint8_t>{0, 1, 1, 1}));
}

TEST(Store, DropsWhatIsOutside) {
  std::string kernel = makeKernel("%a: memref<?x?xi32>, %i: index, %j: index", R"(
      %x = arith.constant dense<[[1, 2], [3, 4]]> : tensor<2x2xi32>
      tile.store %x, %a[%i, %j] axes [1, 0] : tensor<2x2xi32> -> memref<?x?xi32>)");
  // The array is the middle 2x2 of a 4x4 buffer.
  Ints buffer(16, 0);
  Array array{&buffer[5], {2, 2}, {4, 1}};
  EXPECT_TRUE(interpret(kernel, {array, int64_t{-1}, int64_t{1}}).succeeded());
  EXPECT_TRUE(interpret(kernel, {array, int64_t{1}, int64_t{-1}}).succeeded());
  EXPECT_EQ(buffer, (Ints{0, 0, 0, 0, 0, 0, 2, 0, 0, 3, 0, 0, 0, 0, 0, 0}));
}

TEST(Iota, CountsAndWraps) {
  EXPECT_TRUE(computes("%r = tile.iota : tensor<4xi16>", "4xi16", "[0, 1, 2, 3]"));
  EXPECT_TRUE(computes("%r = tile.iota : tensor<3xi1>", "3xi1", "[0, 1, 0]"));
}

TEST(Broadcast, RepeatsTilesAndScalars) {
  std::string pair = "%x = arith.constant dense<[1, 2]> : tensor<2xi8>\n";
  EXPECT_TRUE(computes(pair + "%r = tile.broadcast %x along [1] : tensor<2xi8> -> tensor<2x3xi8>",
                       "2x3xi8", "[[1, 1, 1], [2, 2, 2]]"));
  EXPECT_TRUE(
      computes(pair + "%r = tile.broadcast %x along [0, 2] : tensor<2xi8> -> tensor<2x2x2xi8>",
               "2x2x2xi8", "[[[1, 1], [2, 2]], [[1, 1], [2, 2]]]"));
  EXPECT_TRUE(computes(R"(%x = arith.constant 1.5 : f16
                          %y = arith.mulf %x, %x : f16
                          %r = tile.broadcast %y : f16 -> tensor<2x2xf16>)",
                       "2x2xf16", "2.25"));
}

TEST(Transpose, TakesAxesFromTheSource) {
  EXPECT_TRUE(computes(R"(
      %x = arith.constant dense<[[[0, 1], [2, 3], [4, 5]], [[6, 7], [8, 9], [10, 11]]]>
          : tensor<2x3x2xi8>
      %r = tile.transpose %x [1, 2, 0] : tensor<2x3x2xi8> -> tensor<3x2x2xi8>)",
                       "3x2x2xi8", "[[[0, 6], [1, 7]], [[2, 8], [3, 9]], [[4, 10], [5, 11]]]"));
}

testing::AssertionResult reduces(const char *kind, int axis, const char *from, const char *source,
                                 const char *to, const char *expected) {
  return computes(formatv("%x = arith.constant dense<{0}> : tensor<{1}>\n"
                          "%r = tile.reduce {2} %x along {3} : tensor<{1}> -> tensor<{4}>",
                          source, from, kind, axis, to),
                  to, expected);
}

TEST(Reduce, CombinesIntegers) {
  const char *x = "[[100, -2, 3], [100, 5, -6]]";
  EXPECT_TRUE(reduces("sum", 0, "2x3xi8", x, "3xi8", "[-56, 3, -3]"));
  EXPECT_TRUE(reduces("max", 0, "2x3xi8", x, "3xi8", "[100, 5, 3]"));
  EXPECT_TRUE(reduces("min", 1, "2x3xi8", x, "2xi8", "[-2, -6]"));
  EXPECT_TRUE(reduces("sum", 1, "2x2x2xi64", "[[[1, 2], [4, 8]], [[16, 32], [64, 128]]]", "2x2xi64",
                      "[[5, 10], [80, 160]]"));
  const char *flags = "[[0, 0], [0, 1], [1, 1]]";
  EXPECT_TRUE(reduces("max", 1, "3x2xi1", flags, "3xi1", "[0, 1, 1]"));
  EXPECT_TRUE(reduces("min", 1, "3x2xi1", flags, "3xi1", "[0, 0, 1]"));
  EXPECT_TRUE(reduces("sum", 1, "3x2xi1", flags, "3xi1", "[0, 1, 0]"));
}

TEST(Reduce, CombinesFloats) {
  const char *x = "[[1.0, 0x7FC00000, 3.0], [-4.0, -2.0, -3.0]]";
  EXPECT_TRUE(reduces("max", 1, "2x3xf32", x, "2xf32", "[0x7FC00000, -2.0]"));
  EXPECT_TRUE(reduces("min", 1, "2x3xf32", x, "2xf32", "[0x7FC00000, -4.0]"));
  // A sum in bf16 would stop at 256.
  EXPECT_TRUE(reduces("sum", 0, "1000xbf16", "1.0", "bf16", "1000.0"));
  EXPECT_TRUE(reduces("sum", 0, "2xf64", "[16777216.0, 1.0]", "f64", "16777217.0"));
  EXPECT_TRUE(reduces("max", 1, "2x0xf32", "", "2xf32", "0xFF800000"));
}

TEST(Dot, AddsExactProductsInF32) {
  EXPECT_TRUE(computes(R"(
      %a = arith.constant dense<[[1.0, 2.0, 3.0], [2047.0, 0.0, 1.0]]> : tensor<2x3xf16>
      %b = arith.constant dense<[[2047.0, 1.0], [0.5, 0.0], [0.0, -1.0]]> : tensor<3x2xf16>
      %c = arith.constant dense<[[0.25, 0.0], [1.0, 10.0]]> : tensor<2x2xf32>
      %r = tile.dot %a, %b, %c : tensor<2x3xf16>, tensor<3x2xf16> -> tensor<2x2xf32>)",
                       "2x2xf32", "[[2048.25, -2.0], [4190210.0, 2056.0]]"));
}

TEST(Dot, MakesAGemmWithRaggedEdges) {
  constexpr int64_t kM = 133, kN = 70, kK = 75;
  auto getA = [](int64_t m, int64_t k) { return static_cast<float>((m * 7 + k * 3) % 11 - 5); };
  auto getB = [](int64_t k, int64_t n) { return static_cast<float>((k * 5 + n) % 13 - 6); };
  std::vector<uint16_t> a(kM * kK), b(kK * kN);
  std::vector<float> c(kM * kN, -1), expected(kM * kN, 0);
  for (int64_t m = 0; m < kM; ++m) {
    for (int64_t n = 0; n < kN; ++n) {
      for (int64_t k = 0; k < kK; ++k) {
        a[m * kK + k] = std::bit_cast<uint32_t>(getA(m, k)) >> 16;
        b[k * kN + n] = std::bit_cast<uint32_t>(getB(k, n)) >> 16;
        expected[m * kN + n] += getA(m, k) * getB(k, n);
      }
    }
  }
  std::string kernel =
      makeKernel("%a: memref<?x?xbf16>, %b: memref<?x?xbf16>, %c: memref<?x?xf32>", R"(
      %M = memref.dim %c, %c0 : memref<?x?xf32>
      %N = memref.dim %c, %c1 : memref<?x?xf32>
      %K = memref.dim %a, %c1 : memref<?x?xbf16>
      %step = arith.constant 32 : index
      tile.grid (%m, %n) in (%M, %N) step [64, 48] {
        %zero = arith.constant dense<0.0> : tensor<64x48xf32>
        %sum = scf.for %k = %c0 to %K step %step iter_args(%acc = %zero) -> tensor<64x48xf32> {
          %x = tile.load %a[%m, %k] : memref<?x?xbf16> -> tensor<64x32xbf16>
          %y = tile.load %b[%k, %n] : memref<?x?xbf16> -> tensor<32x48xbf16>
          %d = tile.dot %x, %y, %acc : tensor<64x32xbf16>, tensor<32x48xbf16> -> tensor<64x48xf32>
          scf.yield %d : tensor<64x48xf32>
        }
        tile.store %sum, %c[%m, %n] : tensor<64x48xf32> -> memref<?x?xf32>
      })");
  EXPECT_TRUE(
      interpret(kernel, {view(a, {kM, kK}), view(b, {kK, kN}), view(c, {kM, kN})}).succeeded());
  EXPECT_EQ(c, expected);
}

} // namespace
