// The elementwise ops on integers. Where MLIR leaves a result undefined, a zero divisor gives 0,
// overflow wraps, and a shift by the width or more shifts everything out.

#include "Elementwise.h"

#include <algorithm>
#include <bit>

using namespace raddle;
using namespace raddle::interpreter;

/// Holds any signed or unsigned element, so that one division serves both and cannot overflow.
using Wide = __int128;
using UnsignedWide = unsigned __int128;
using In = const Operands &;

static Bits divide(Wide x, Wide y) { return y ? static_cast<Bits>(x / y) : 0; }
static Bits modulo(Wide x, Wide y) { return y ? static_cast<Bits>(x % y) : 0; }
static Bits divideUp(Wide x, Wide y) { return divide(x, y) + (modulo(x, y) && (x < 0) == (y < 0)); }
static Bits divideDown(Wide x, Wide y) {
  return divide(x, y) - (modulo(x, y) && (x < 0) != (y < 0));
}

static Bits power(In a) {
  // Only 1 and -1 have whole reciprocals, and each is its own.
  if (a.s(1) < 0 && a.s(0) != 1 && a.s(0) != -1)
    return 0;
  Bits result = 1;
  for (Bits base = a.u[0], exponent = a.u[1]; exponent; exponent /= 2, base *= base)
    if (exponent % 2)
      result *= base;
  return result;
}

static Bits add(In a) { return a.u[0] + a.u[1]; }
static Bits multiply(In a) { return a.u[0] * a.u[1]; }
static Bits extendSigned(In a) { return a.s(0); }
static Bits keep(In a) { return a.u[0]; }

static constexpr ElementwiseOp kOps[] = {
    {"arith.addi", add},
    {"arith.subi", [](In a) { return a.u[0] - a.u[1]; }},
    {"arith.muli", multiply},
    {"arith.addui_extended", add,
     [](In a) -> Bits { return a.u[0] > a.types[0].getMask() - a.u[1]; }},
    {"arith.mulsi_extended", multiply,
     [](In a) -> Bits { return (Wide{a.s(0)} * a.s(1)) >> a.result.width; }},
    {"arith.mului_extended", multiply,
     [](In a) -> Bits { return (UnsignedWide{a.u[0]} * a.u[1]) >> a.result.width; }},

    {"arith.divsi", [](In a) { return divide(a.s(0), a.s(1)); }},
    {"arith.divui", [](In a) { return divide(a.u[0], a.u[1]); }},
    {"arith.remsi", [](In a) { return modulo(a.s(0), a.s(1)); }},
    {"arith.remui", [](In a) { return modulo(a.u[0], a.u[1]); }},
    {"arith.ceildivsi", [](In a) { return divideUp(a.s(0), a.s(1)); }},
    {"arith.ceildivui", [](In a) { return divideUp(a.u[0], a.u[1]); }},
    {"arith.floordivsi", [](In a) { return divideDown(a.s(0), a.s(1)); }},

    {"arith.andi", [](In a) { return a.u[0] & a.u[1]; }},
    {"arith.ori", [](In a) { return a.u[0] | a.u[1]; }},
    {"arith.xori", [](In a) { return a.u[0] ^ a.u[1]; }},
    {"arith.shli", [](In a) { return a.u[1] < 64 ? a.u[0] << a.u[1] : 0; }},
    {"arith.shrui", [](In a) { return a.u[1] < 64 ? a.u[0] >> a.u[1] : 0; }},
    {"arith.shrsi", [](In a) -> Bits { return a.s(0) >> std::min<Bits>(a.u[1], 63); }},

    {"arith.maxsi", [](In a) -> Bits { return std::max(a.s(0), a.s(1)); }},
    {"arith.minsi", [](In a) -> Bits { return std::min(a.s(0), a.s(1)); }},
    {"arith.maxui", [](In a) { return std::max(a.u[0], a.u[1]); }},
    {"arith.minui", [](In a) { return std::min(a.u[0], a.u[1]); }},

    {"arith.cmpi eq", [](In a) -> Bits { return a.u[0] == a.u[1]; }},
    {"arith.cmpi ne", [](In a) -> Bits { return a.u[0] != a.u[1]; }},
    {"arith.cmpi slt", [](In a) -> Bits { return a.s(0) < a.s(1); }},
    {"arith.cmpi sle", [](In a) -> Bits { return a.s(0) <= a.s(1); }},
    {"arith.cmpi sgt", [](In a) -> Bits { return a.s(0) > a.s(1); }},
    {"arith.cmpi sge", [](In a) -> Bits { return a.s(0) >= a.s(1); }},
    {"arith.cmpi ult", [](In a) -> Bits { return a.u[0] < a.u[1]; }},
    {"arith.cmpi ule", [](In a) -> Bits { return a.u[0] <= a.u[1]; }},
    {"arith.cmpi ugt", [](In a) -> Bits { return a.u[0] > a.u[1]; }},
    {"arith.cmpi uge", [](In a) -> Bits { return a.u[0] >= a.u[1]; }},
    {"arith.select", [](In a) { return a.u[0] ? a.u[1] : a.u[2]; }},

    {"arith.extsi", extendSigned},
    {"arith.index_cast", extendSigned},
    {"arith.extui", keep},
    {"arith.index_castui", keep},
    {"arith.trunci", keep},
    {"arith.bitcast", keep},

    {"math.absi", [](In a) { return a.s(0) < 0 ? -a.u[0] : a.u[0]; }},
    {"math.ctlz", [](In a) -> Bits { return a.result.width - std::bit_width(a.u[0]); }},
    {"math.cttz", [](In a) { return std::min<Bits>(std::countr_zero(a.u[0]), a.result.width); }},
    {"math.ctpop", [](In a) -> Bits { return std::popcount(a.u[0]); }},
    {"math.ipowi", power},
};

llvm::ArrayRef<ElementwiseOp> interpreter::getIntegerOps() { return kOps; }
