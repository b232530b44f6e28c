// Each elementwise op of arith and math, against values worked out without it.

#include "Harness.h"

#include "llvm/Support/FormatVariadic.h"

using namespace raddle::interpreter;
using llvm::formatv;

namespace {

/// The elements of a tile, as a list with commas, and their type.
struct List {
  std::string type, elements;

  std::string getShape() const {
    return std::to_string(llvm::count(elements, ',') + 1) + "x" + type;
  }
  std::string getLiteral() const {
    std::string text = "[" + elements + "]";
    for (auto [name, bits] :
         {std::pair("nan", "0x7FC00000"), {"-inf", "0xFF800000"}, {"inf", "0x7F800000"}})
      for (size_t at = text.find(name); at != std::string::npos; at = text.find(name))
        text.replace(at, std::strlen(name), bits);
    return text;
  }
};

/// Runs `statements` with the operands in `%x0`, `%x1`, ...
void expectResult(const std::string &statements, llvm::ArrayRef<List> operands,
                  const List &expected) {
  std::string body;
  for (auto [index, operand] : llvm::enumerate(operands))
    body += formatv("%x{0} = arith.constant dense<{1}> : tensor<{2}>\n", index,
                    operand.getLiteral(), operand.getShape());
  EXPECT_TRUE(computes(body + statements, expected.getShape(), expected.getLiteral()));
}

void expectOp(const std::string &op, llvm::ArrayRef<List> operands, const List &expected,
              const std::string &results = "%r") {
  std::string text = results + " = " + op + " %x0";
  for (size_t index = 1; index < operands.size(); ++index)
    text += ", %x" + std::to_string(index);
  expectResult(text + " : tensor<" + operands.front().getShape() + ">", operands, expected);
}

void expectCast(const std::string &op, const List &source, const List &expected,
                const std::string &mode = "") {
  expectResult(formatv("%r = {0} %x0 {1} : tensor<{2}> to tensor<{3}>", op, mode, source.getShape(),
                       expected.getShape()),
               source, expected);
}

List i1(const std::string &elements) { return {"i1", elements}; }
List i8(const std::string &elements) { return {"i8", elements}; }
List i64(const std::string &elements) { return {"i64", elements}; }
List f16(const std::string &elements) { return {"f16", elements}; }
List bf16(const std::string &elements) { return {"bf16", elements}; }
List f32(const std::string &elements) { return {"f32", elements}; }
List f64(const std::string &elements) { return {"f64", elements}; }

TEST(Integers, Wrap) {
  List x = i8("127, -128, 16"), y = i8("1, 1, 17");
  expectOp("arith.addi", {x, y}, i8("-128, -127, 33"));
  expectOp("arith.subi", {x, y}, i8("126, 127, -1"));
  expectOp("arith.muli", {x, y}, i8("127, -128, 16"));
  expectOp("arith.addi", {i1("0, 1, 1"), i1("1, 1, 0")}, i1("1, 0, 1"));
  expectOp("math.absi", {i8("-3, 3, -128")}, i8("3, 3, -128"));
  expectOp("math.ipowi", {i8("3, 3, -1, -1, 2, 0, 0"), i8("4, 5, -3, -2, -1, 0, -1")},
           i8("81, -13, -1, 1, 0, 1, 0"));
}

TEST(Integers, GiveHighHalves) {
  List x = i64("-1, 0x4000000000000000"), y = i64("-1, 12");
  expectOp("arith.mulsi_extended", {x, y}, i64("1, 0"), "%r, %high");
  expectOp("arith.mulsi_extended", {x, y}, i64("0, 3"), "%low, %r");
  expectOp("arith.mului_extended", {x, y}, i64("-2, 3"), "%low, %r");
  expectOp("arith.mulsi_extended", {i8("-100"), i8("100")}, i8("-40"), "%low, %r");
  expectResult("%sum, %r = arith.addui_extended %x0, %x1 : tensor<2xi8>, tensor<2xi1>",
               {i8("200, 200"), i8("55, 56")}, i1("0, 1"));
}

TEST(Integers, Divide) {
  List x = i8("7, -7, 7, -7, 6"), y = i8("2, 2, -2, -2, -2");
  expectOp("arith.divsi", {x, y}, i8("3, -3, -3, 3, -3"));
  expectOp("arith.remsi", {x, y}, i8("1, -1, 1, -1, 0"));
  expectOp("arith.ceildivsi", {x, y}, i8("4, -3, -3, 4, -3"));
  expectOp("arith.floordivsi", {x, y}, i8("3, -4, -4, 3, -3"));
  expectOp("arith.divui", {x, y}, i8("3, 124, 0, 0, 0"));
  expectOp("arith.remui", {x, y}, i8("1, 1, 7, 249, 6"));
  expectOp("arith.ceildivui", {x, y}, i8("4, 125, 1, 1, 1"));
}

TEST(Integers, SurviveUndefinedResults) {
  for (std::string op :
       {"divsi", "divui", "remsi", "remui", "ceildivsi", "ceildivui", "floordivsi"})
    expectOp("arith." + op, {i64("5, -5"), i64("0, 0")}, i64("0, 0"));
  List least = i64("-9223372036854775808");
  for (std::string op : {"divsi", "ceildivsi", "floordivsi"})
    expectOp("arith." + op, {least, i64("-1")}, least);
  expectOp("arith.remsi", {least, i64("-1")}, i64("0"));
  expectOp("arith.shli", {i64("1, 1"), i64("64, -1")}, i64("0, 0"));
  expectOp("arith.shrui", {i64("-1, -1"), i64("64, -1")}, i64("0, 0"));
  expectOp("arith.shrsi", {i64("-9, 9"), i64("64, -1")}, i64("-1, 0"));
}

TEST(Integers, HaveBits) {
  List x = i8("0x0C, 0xF0, 0"), y = i8("0x0A, 0x3C, 1"), by = i8("2, 3, 0");
  expectOp("arith.andi", {x, y}, i8("0x08, 0x30, 0"));
  expectOp("arith.ori", {x, y}, i8("0x0E, 0xFC, 1"));
  expectOp("arith.xori", {x, y}, i8("0x06, 0xCC, 1"));
  expectOp("arith.shli", {x, by}, i8("0x30, 0x80, 0"));
  expectOp("arith.shrui", {x, by}, i8("0x03, 0x1E, 0"));
  expectOp("arith.shrsi", {x, by}, i8("0x03, 0xFE, 0"));
  expectOp("math.ctlz", {x}, i8("4, 0, 8"));
  expectOp("math.cttz", {x}, i8("2, 4, 8"));
  expectOp("math.ctpop", {x}, i8("2, 4, 0"));
}

TEST(Integers, Compare) {
  List x = i8("1, 2, 3, -1"), y = i8("2, 2, 2, 2");
  for (auto [predicate, expected] : {std::pair("eq", "0, 1, 0, 0"),
                                     {"ne", "1, 0, 1, 1"},
                                     {"slt", "1, 0, 0, 1"},
                                     {"sle", "1, 1, 0, 1"},
                                     {"sgt", "0, 0, 1, 0"},
                                     {"sge", "0, 1, 1, 0"},
                                     {"ult", "1, 0, 0, 0"},
                                     {"ule", "1, 1, 0, 0"},
                                     {"ugt", "0, 0, 1, 1"},
                                     {"uge", "0, 1, 1, 1"}})
    expectOp(formatv("arith.cmpi {0},", predicate), {x, y}, i1(expected));
  expectOp("arith.maxsi", {x, y}, i8("2, 2, 3, 2"));
  expectOp("arith.minsi", {x, y}, i8("1, 2, 2, -1"));
  expectOp("arith.maxui", {x, y}, i8("2, 2, 3, -1"));
  expectOp("arith.minui", {x, y}, i8("1, 2, 2, 2"));
}

TEST(Select, TakesATileOrAScalar) {
  List x = f32("1.0, 2.0"), y = f32("3.0, 4.0");
  expectResult("%r = arith.select %x0, %x1, %x2 : tensor<2xi1>, tensor<2xf32>", {i1("1, 0"), x, y},
               f32("1.0, 4.0"));
  expectResult("%no = arith.cmpi eq, %c0, %c1 : index\n"
               "%r = arith.select %no, %x0, %x1 : tensor<2xf32>",
               {x, y}, y);
}

TEST(Casts, ResizeIntegers) {
  expectCast("arith.extsi", i8("-2, 2"), {"i16", "-2, 2"});
  expectCast("arith.extui", i8("-2, 2"), {"i32", "254, 2"});
  expectCast("arith.extsi", i1("1, 0"), i8("-1, 0"));
  expectCast("arith.trunci", i64("0x1FE, 3"), i8("-2, 3"));
  expectCast("arith.trunci", i8("2, 3"), i1("0, 1"));
  for (auto [op, expected] : {std::pair("index_cast", "-2"), {"index_castui", "254"}})
    expectResult(formatv("%i = arith.{0} %x0 : tensor<1xi8> to tensor<1xindex>\n"
                         "%r = arith.index_cast %i : tensor<1xindex> to tensor<1xi64>",
                         op),
                 i8("-2"), i64(expected));
}

TEST(Casts, KeepTheBitsOfASignallingNan) {
  expectCast("arith.bitcast", f32("1.0, 0x7F800001"), {"i32", "0x3F800000, 0x7F800001"});
}

TEST(Casts, SaturateFloatsToIntegers) {
  List x = f32("2.9, -2.9, 200.0, -200.0, 1.0e30, nan");
  expectCast("arith.fptosi", x, i8("2, -2, 127, -128, 127, 0"));
  expectCast("arith.fptoui", x, i8("2, 0, 200, 0, 255, 0"));
  expectCast("arith.fptosi", f32("inf, -inf"), i64("9223372036854775807, -9223372036854775808"));
  expectCast("arith.fptoui", f32("inf, 0x5F000000"), i64("-1, 0x8000000000000000"));
}

TEST(Casts, RoundOnce) {
  // Just above a tie, by less than a double or an f32 can hold.
  expectCast("arith.sitofp", i64("0x4000004000000001, 0x4000004000000000, -3"),
             f32("0x5E800001, 0x5E800000, -3.0"));
  expectCast("arith.uitofp", i64("0x8080000000000001, -1"), bf16("0x5F01, 0x5F80"));
  expectCast("arith.sitofp", i64("9007199254740993"), f64("9007199254740992.0"));
  expectCast("arith.truncf", f64("0x3FF0020000000001, 0x3FF0020000000000, 65520.0"),
             f16("0x3C01, 0x3C00, 0x7C00"));
  expectCast("arith.extf", f16("0x0001, -1.5"), f32("0x33800000, -1.5"));
}

TEST(Casts, TakeARoundingMode) {
  List ties = f32("257.0, -257.0, 259.0");
  expectCast("arith.truncf", ties, bf16("256.0, -256.0, 260.0"), "to_nearest_even");
  expectCast("arith.truncf", ties, bf16("258.0, -258.0, 260.0"), "to_nearest_away");
  expectCast("arith.truncf", ties, bf16("256.0, -258.0, 258.0"), "downward");
  expectCast("arith.truncf", ties, bf16("258.0, -256.0, 260.0"), "upward");
  expectCast("arith.truncf", ties, bf16("256.0, -256.0, 258.0"), "toward_zero");
}

TEST(Floats, RoundToTheirType) {
  expectOp("arith.addf", {f16("2048.0, 2048.0"), f16("1.0, 3.0")}, f16("2048.0, 2052.0"));
  expectOp("arith.subf", {f32("16777216.0, 1.0"), f32("-1.0, 1.0")}, f32("16777216.0, 0.0"));
  expectOp("arith.mulf", {bf16("17.0, -0.0"), bf16("17.0, 2.0")}, bf16("288.0, -0.0"));
  expectOp("arith.divf", {f32("1.0, -1.0, 0.0"), f32("3.0, 0.0, 0.0")},
           f32("0x3EAAAAAB, -inf, nan"));
  expectOp("arith.addf", {f64("0.1"), f64("0.2")}, f64("0.30000000000000004"));
  expectOp("arith.remf", {f32("7.5, -7.5"), f32("2.0, 2.0")}, f32("1.5, -1.5"));
}

TEST(Floats, FuseAMultiplyAndAnAdd) {
  // 7 * 37 lies midway between two bf16s, and an addend too small for a double breaks the tie.
  expectOp("math.fma", {bf16("7.0, 7.0"), bf16("37.0, 37.0"), bf16("-1.0e-30, 0.0")},
           bf16("258.0, 260.0"));
  expectOp("math.fma", {f32("4097.0"), f32("4097.0"), f32("1.0e-30")}, f32("16785410.0"));
  expectOp("math.fma", {f64("134217729.0"), f64("134217727.0"), f64("-18014398509481984.0")},
           f64("-1.0"));
}

TEST(Floats, Compare) {
  List x = f32("1.0, -0.0, 3.0, nan"), y = f32("2.0, 0.0, 2.0, 2.0");
  for (auto [predicate, expected] : {std::pair("false", "0, 0, 0, 0"),
                                     {"oeq", "0, 1, 0, 0"},
                                     {"ogt", "0, 0, 1, 0"},
                                     {"oge", "0, 1, 1, 0"},
                                     {"olt", "1, 0, 0, 0"},
                                     {"ole", "1, 1, 0, 0"},
                                     {"one", "1, 0, 1, 0"},
                                     {"ord", "1, 1, 1, 0"},
                                     {"ueq", "0, 1, 0, 1"},
                                     {"ugt", "0, 0, 1, 1"},
                                     {"uge", "0, 1, 1, 1"},
                                     {"ult", "1, 0, 0, 1"},
                                     {"ule", "1, 1, 0, 1"},
                                     {"une", "1, 0, 1, 1"},
                                     {"uno", "0, 0, 0, 1"},
                                     {"true", "1, 1, 1, 1"}})
    expectOp(formatv("arith.cmpf {0},", predicate), {x, y}, i1(expected));
  for (const std::array<List, 2> &pair : {std::array{x, y}, {y, x}}) {
    expectOp("arith.maximumf", pair, f32("2.0, 0.0, 3.0, nan"));
    expectOp("arith.minimumf", pair, f32("1.0, -0.0, 2.0, nan"));
    expectOp("arith.maxnumf", pair, f32("2.0, 0.0, 3.0, 2.0"));
    expectOp("arith.minnumf", pair, f32("1.0, -0.0, 2.0, 2.0"));
  }
  expectResult("%r = math.clampf %x0 to [%x1, %x2] : tensor<3xf32>",
               {f32("0.0, 1.5, 9.0"), f32("1.0, 1.0, 1.0"), f32("2.0, 2.0, 2.0")},
               f32("1.0, 1.5, 2.0"));
}

TEST(Floats, HaveSignsAndClasses) {
  expectOp("arith.negf", {f16("0.0, -2.0")}, f16("-0.0, 2.0"));
  expectOp("math.absf", {f16("-0.0, -2.0, 3.0")}, f16("0.0, 2.0, 3.0"));
  expectOp("math.copysign", {f32("2.0, -2.0"), f32("-0.0, 1.0")}, f32("-2.0, 2.0"));
  List x = f16("0.0, 0x03FF, 0x0400, 0xFC00, 0x7E00");
  expectOp("math.isfinite", x, i1("1, 1, 1, 0, 0"));
  expectOp("math.isnormal", x, i1("0, 0, 1, 0, 0"));
  expectOp("math.isinf", x, i1("0, 0, 0, 1, 0"));
  expectOp("math.isnan", x, i1("0, 0, 0, 0, 1"));
}

TEST(Floats, RoundToWholeNumbers) {
  List x = f32("2.5, -2.5, 3.5, -0.25");
  expectOp("math.ceil", x, f32("3.0, -2.0, 4.0, -0.0"));
  expectOp("math.floor", x, f32("2.0, -3.0, 3.0, -1.0"));
  expectOp("math.round", x, f32("3.0, -3.0, 4.0, -0.0"));
  expectOp("math.roundeven", x, f32("2.0, -2.0, 4.0, -0.0"));
  expectOp("math.trunc", x, f32("2.0, -2.0, 3.0, -0.0"));
}

TEST(Floats, MatchTablesOfFunctionsAtOneHalf) {
  for (auto [name, expected] : {std::pair("sqrt", "0.707106781187"), {"rsqrt", "1.414213562373"},
                                {"cbrt", "0.793700525984"},          {"exp", "1.648721270700"},
                                {"exp2", "1.414213562373"},          {"expm1", "0.648721270700"},
                                {"log", "-0.693147180560"},          {"log2", "-1.0"},
                                {"log10", "-0.301029995664"},        {"log1p", "0.405465108108"},
                                {"erf", "0.520499877813"},           {"erfc", "0.479500122187"},
                                {"sin", "0.479425538604"},           {"cos", "0.877582561890"},
                                {"tan", "0.546302489844"},           {"asin", "0.523598775598"},
                                {"acos", "1.047197551197"},          {"atan", "0.463647609001"},
                                {"sinh", "0.521095305494"},          {"cosh", "1.127625965206"},
                                {"tanh", "0.462117157260"},          {"asinh", "0.481211825060"},
                                {"atanh", "0.549306144334"}})
    for (auto *type : {f16, bf16, f32})
      expectOp(formatv("math.{0}", name), type("0.5"), type(expected));
  expectOp("math.sincos", f32("0.5"), f32("0.479425538604"), "%r, %cos");
  expectOp("math.sincos", f32("0.5"), f32("0.877582561890"), "%sin, %r");
}

TEST(Floats, HavePowersAndAngles) {
  expectOp("math.acosh", f32("2.0"), f32("1.316957896925"));
  expectOp("math.atan2", {f32("1.0"), f32("-1.0")}, f32("2.356194490192"));
  expectOp("math.powf", {f32("4.0, -1.0"), f32("1.5, 0.5")}, f32("8.0, nan"));
  expectOp("math.exp2", f32("-inf, 200.0"), f32("0.0, inf"));
  expectResult("%r = math.fpowi %x0, %x1 : tensor<3xf32>, tensor<3xi64>",
               {f32("-2.0, -2.0, -1.0"), i64("3, -2, 9007199254740993")}, f32("-8.0, 0.25, -1.0"));
}

} // namespace
