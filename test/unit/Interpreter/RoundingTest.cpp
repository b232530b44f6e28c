// The 16-bit float conversions against APFloat, at every value and around every tie.

#include "Numeric/Element.h"

#include "llvm/ADT/APFloat.h"

#include <gtest/gtest.h>

#include <cmath>

using namespace raddle::interpreter;
using llvm::APFloat;

static void checkAllValues(Element element, const llvm::fltSemantics &semantics) {
  double below = 0;
  for (Bits bits = 0; bits <= 0xFFFF; ++bits) {
    double value = APFloat(semantics, llvm::APInt(16, bits)).convertToDouble();
    if (std::isnan(value)) {
      ASSERT_TRUE(std::isnan(element.toReal(bits))) << bits;
      ASSERT_TRUE(std::isnan(element.toReal(element.fromReal(value)))) << bits;
      below = 0;
      continue;
    }
    ASSERT_EQ(element.toReal(bits), value) << bits;
    ASSERT_EQ(element.fromReal(value), bits);
    double half = (value - below) / 2;
    for (double tie : {value - half, value + half}) {
      for (double probe : {tie, std::nextafter(tie, 0), std::nextafter(tie, 2 * tie)}) {
        if (std::isnan(probe))
          continue;
        APFloat expected(probe);
        bool inexact = false;
        expected.convert(semantics, APFloat::rmNearestTiesToEven, &inexact);
        ASSERT_EQ(element.fromReal(probe), expected.bitcastToAPInt().getZExtValue()) << probe;
      }
    }
    below = value;
  }
  EXPECT_EQ(element.fromReal(-1e-320), 0x8000U);
  EXPECT_EQ(element.toReal(element.fromReal(1e300)), HUGE_VAL);
}

TEST(Rounding, F16) { checkAllValues({Element::F16, 16}, APFloat::IEEEhalf()); }
TEST(Rounding, BF16) { checkAllValues({Element::BF16, 16}, APFloat::BFloat()); }
