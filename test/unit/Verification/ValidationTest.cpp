// Translation validation, on passes that are wrong on purpose.

#include "Harness.h"

#include "raddle/Compiler/Pipelines.h"
#include "raddle/Compiler/Validation.h"
#include "raddle/Dialect/Tile/Transforms/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

#include <cmath>

using namespace mlir;
using namespace raddle;

static constexpr const char *kDouble = R"(
func.func @double(%in: memref<2x2xf32>, %out: memref<2x2xf32>) {
  %c0 = arith.constant 0 : index
  %two = arith.constant dense<2.0> : tensor<2x2xf32>
  %x = tile.load %in[%c0, %c0] : memref<2x2xf32> -> tensor<2x2xf32>
  %y = arith.mulf %x, %two : tensor<2x2xf32>
  tile.store %y, %out[%c0, %c0] : tensor<2x2xf32> -> memref<2x2xf32>
  return
})";

namespace {
/// Replaces the kernel's factor.
struct WrongPass : PassWrapper<WrongPass, OperationPass<func::FuncOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(WrongPass)

  WrongPass(StringRef name, float factor) : name(name), factor(factor) {}
  StringRef getArgument() const override { return name; }
  void runOnOperation() override {
    getOperation().walk([&](arith::ConstantOp constant) {
      if (auto type = dyn_cast<RankedTensorType>(constant.getType()))
        constant.setValueAttr(DenseElementsAttr::get(type, factor));
    });
  }

  StringRef name;
  float factor;
};

class Validation : public VerificationTest {
protected:
  /// Runs a wrong pass between a sound one and another wrong one.
  bool accepts(StringRef name, float factor, PassObserver validator) {
    OwningOpRef<ModuleOp> module = parse(kDouble);
    auto add = [&](OpPassManager &passes) {
      OpPassManager &kernel = passes.nest<func::FuncOp>();
      kernel.addPass(tile::createTileSimplifyPass());
      kernel.addPass(std::make_unique<WrongPass>(name, factor));
      kernel.addPass(std::make_unique<WrongPass>("later", factor));
    };
    return succeeded(validator("", *module)) && succeeded(runPasses(*module, add, validator));
  }

  /// The output is column-major.
  Validator withArguments() {
    return Validator({interpreter::Array{in.data(), {2, 2}, {2, 1}},
                      interpreter::Array{out.data(), {2, 2}, {1, 2}}},
                     {});
  }

  std::vector<float> in = {0, 0, 4, 1}, out = {7, 7, 7, 7};
  const float lastBit = std::nextafter(2.0F, 3.0F);
};
} // namespace

TEST_F(Validation, NamesThePassTheArgumentAndTheElement) {
  EXPECT_FALSE(accepts("wrong", 3, withArguments()));
  EXPECT_EQ(diagnostics,
            "-wrong changes a result: element [1, 0] of argument 1 was 8 and is now 12\n");
}

TEST_F(Validation, LeavesTheArgumentsAlone) {
  EXPECT_TRUE(accepts("harmless", 2, withArguments())) << diagnostics;
  EXPECT_EQ(out, std::vector<float>(4, 7));
}

TEST_F(Validation, MostPassesMayNotChangeOneBit) {
  EXPECT_FALSE(accepts("wrong", lastBit, withArguments()));
  EXPECT_TRUE(reported("was 8 and is now 8.00000095"));
}

TEST_F(Validation, APassThatMayRoundHasATolerance) {
  EXPECT_TRUE(accepts("tilegpu-split", lastBit, withArguments())) << diagnostics;
  EXPECT_FALSE(accepts("tilegpu-split", 2.001F, withArguments()));
  EXPECT_TRUE(reported("rounding explains at most"));
}

TEST_F(Validation, NoToleranceCoversANaN) {
  EXPECT_FALSE(accepts("tilegpu-split", NAN, withArguments()));
  EXPECT_TRUE(reported("element [0, 0] of argument 1 was 0 and is now nan"));
}

TEST_F(Validation, MadeUpArgumentsShowAChange) {
  EXPECT_FALSE(accepts("wrong", 3, Validator()));
  EXPECT_TRUE(reported("-wrong changes a result: element [0, 0] of argument 1"));
}

TEST_F(Validation, NamesThePassAfterWhichTheKernelFaults) {
  OwningOpRef<ModuleOp> stuck = parse(R"(
    func.func @stuck() {
      %ring = aref.create from 0 to [0] depth 1 : !aref.ring
      aref.parallel [#aref.role<groups = 1>] { %borrow = aref.get %ring : !aref.ring }
      return
    })");
  EXPECT_TRUE(failed(Validator()("wrong", *stuck)));
  EXPECT_TRUE(reported("deadlock: no role can go on (in validation, first after -wrong)"));
}
