// The passes of the tile dialect.

include "mlir/Pass/PassBase.td"

def TileSimplifyPass : Pass<"tile-simplify", "::mlir::func::FuncOp"> {
  let summary = "Fix the arithmetic that later passes must not change";
  let description = [{
    Folds `acc + dot(a, b, 0)` into `dot(a, b, acc)`, widens sums of 16-bit
    floats to `f32`, turns gathers and scatters of boxes or whole rows into
    loads and stores, widens a loaded tile before it is transposed, folds
    constants and removes dead and repeated ops. Loops and conditions keep
    their shape, since a schedule may refer to it.

    A product and a sum become `math.fma` if both are marked `contract`. No
    others fuse, here or later.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::math::MathDialect"];
}

def TileNarrowLoopsPass : Pass<"tile-narrow-loops", "::mlir::func::FuncOp"> {
  let summary = "Count in 32 bits where range analysis proves them enough";
  let description = [{
    The extents of aligned arrays fit 31 bits, which the launch plan checks, so
    loops over them need no 64-bit counter. Other loops keep theirs. Tiles of
    indices are compared in 32 bits under the same proof.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect"];
}
