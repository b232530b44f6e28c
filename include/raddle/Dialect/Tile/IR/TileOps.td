// The ops of the tile dialect.

#ifndef RADDLE_DIALECT_TILE_IR_TILEOPS_TD
#define RADDLE_DIALECT_TILE_IR_TILEOPS_TD

include "mlir/IR/OpAsmInterface.td"
include "mlir/Interfaces/InferIntRangeInterface.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"
include "raddle/Dialect/Tile/IR/TileDialect.td"

class Tile_Op<string mnemonic, list<Trait> traits = []> : Op<Tile_Dialect, mnemonic, traits>;

defvar Tile_HasRange = DeclareOpInterfaceMethods<InferIntRangeInterface, ["inferResultRanges"]>;

def Tile_GridOp : Tile_Op<"grid", [SingleBlock, NoTerminator, RecursiveMemoryEffects]> {
  let summary = "A parallel loop over tiles";
  let description = [{
    Runs its body once for each combination of offsets `0, step, 2 step, ...`
    below the extents. An extent of zero or less runs nothing. Iterations run
    in any order and at the same time, so one must not touch an element that
    another writes, except by atomics. Inside an iteration, program order holds.

    A grid may hold other grids, directly or under `scf.if`, whose extents may
    depend on its offsets. Written arrays are then accessed only in the
    innermost.

    ```mlir
    tile.grid (%m, %n) in (%rows, %columns) step [128, 256] {
      ...
    }
    ```
  }];
  let arguments = (ins Variadic<Index>:$extents, DenseI64ArrayAttr:$steps);
  let regions = (region SizedRegion<1>:$region);
  let hasCustomAssemblyFormat = 1;
  let hasVerifier = 1;
}

def Tile_DotOp : Tile_Op<"dot", [Pure, AllTypesMatch<["acc", "result"]>]> {
  let summary = "A matrix product, added to an accumulator";
  let description = [{
    Gives `acc + a @ b` for `a[M, K]` and `b[K, N]`, summed in an unspecified
    order. The operands have one type, or are any two floats of 8 bits. The
    accumulator is `f32` for floats up to that width, `i32` for integers from 8
    bits up to that, and otherwise has the operands' type. `i8` is read as
    signed, unless the op is marked `unsignedA` or `unsignedB`.

    `fast` allows what the matrix unit does by itself: `f32` operands may lose
    their low 13 bits (tf32), and products of 8-bit floats may be summed in
    about 14 bits. Without it, such sums move to `f32` after every 128 of K.

    Two `scaled` tiles, `[M, S]` and `[N, S]`, cut K into S blocks, and multiply
    each block of a row of `a` and of a column of `b`. Both are `i8`, where `e`
    stands for 2^(e - 127) and 255 for NaN, or both `f8E4M3FN`, whose sign is
    ignored. The operands are then floats of 8 bits, or both `i8`, where a byte
    holds two E2M1 floats along K, the first in its low half. The accumulator
    is `f32`. A scaled element outside the normal range of `bf16` may overflow
    or become zero.

    ```mlir
    %d = tile.dot %a, %b, %acc
        : tensor<128x64xbf16>, tensor<64x256xbf16> -> tensor<128x256xf32>
    ```
  }];
  let arguments = (ins Tile_Tile:$a, Tile_Tile:$b, Tile_Tile:$acc, Variadic<Tile_Tile>:$scales,
                       UnitAttr:$fast, UnitAttr:$unsignedA, UnitAttr:$unsignedB);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = [{
    (`fast` $fast^)? $a `,` $b `,` $acc (`scaled` `(` $scales^ `:` type($scales) `)`)? attr-dict
    `:` type($a) `,` type($b) `->` type($result)
  }];
  let hasVerifier = 1;
}

def Tile_ReduceOp : Tile_Op<"reduce", [Pure, AllElementTypesMatch<["source", "result"]>]> {
  let summary = "Combines the elements along one axis";
  let description = [{
    The result lacks that axis. `sum` adds in an unspecified order: integers
    wrap, and 16-bit floats are added in `f32` and rounded at the end. `max`
    and `min` propagate NaN, and read integers as signed and `i1` as 0 or 1.

    ```mlir
    %peak = tile.reduce max %s along 1 : tensor<128x64xf32> -> tensor<128xf32>
    ```
  }];
  let arguments = (ins Tile_Reduction:$kind, Tile_Tile:$source, I64Attr:$axis);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = [{
    $kind $source `along` $axis attr-dict `:` type($source) `->` type($result)
  }];
  let hasVerifier = 1;
}

def Tile_ScanOp : Tile_Op<"scan", [Pure, AllTypesMatch<["source", "result"]>]> {
  let summary = "The running reduction along one axis";
  let description = [{
    Each element combines with all before it, as in `tile.reduce`.

    ```mlir
    %ends = tile.scan sum %counts along 0 : tensor<128xi32>
    ```
  }];
  let arguments = (ins Tile_Reduction:$kind, Tile_Tile:$source, I64Attr:$axis);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = "$kind $source `along` $axis attr-dict `:` type($result)";
  let hasVerifier = 1;
}

def Tile_SortOp : Tile_Op<"sort", [Pure, AllElementTypesMatch<["source", "values"]>,
    TypesMatchWith<"the indices are i32 and have the shape of the values", "values", "indices",
                   "::raddle::tile::withElement($_self, ::mlir::IntegerType::get($_ctxt, 32))">]> {
  let summary = "Sorts along one axis, and tells where each element was";
  let description = [{
    The sort is stable in both directions. NaN ranks highest, the two zeros are
    equal, integers are signed and `i1` is 0 or 1. A result that is shorter
    along the axis holds the first elements only, which costs less.

    ```mlir
    %top, %where = tile.sort descending %x along 1 : tensor<16x256xf32> -> tensor<16x8xf32>
    ```
  }];
  let arguments = (ins Tile_Tile:$source, I64Attr:$axis, UnitAttr:$descending);
  let results = (outs Tile_Tile:$values, Tile_Tile:$indices);
  let assemblyFormat = [{
    (`descending` $descending^)? $source `along` $axis attr-dict
    `:` type($source) `->` type($values)
  }];
  let hasVerifier = 1;
}

include "raddle/Dialect/Tile/IR/TileArrayOps.td"
include "raddle/Dialect/Tile/IR/TileShapeOps.td"

#endif // RADDLE_DIALECT_TILE_IR_TILEOPS_TD
