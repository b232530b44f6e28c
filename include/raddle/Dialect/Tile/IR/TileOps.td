// The ops of the tile dialect.

#ifndef RADDLE_DIALECT_TILE_IR_TILEOPS_TD
#define RADDLE_DIALECT_TILE_IR_TILEOPS_TD

include "mlir/IR/OpAsmInterface.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"
include "raddle/Dialect/Tile/IR/TileDialect.td"

class Tile_Op<string mnemonic, list<Trait> traits = []> : Op<Tile_Dialect, mnemonic, traits>;

def Tile_GridOp : Tile_Op<"grid", [SingleBlock, NoTerminator, RecursiveMemoryEffects]> {
  let summary = "A parallel loop over tiles";
  let description = [{
    Runs its body once for each combination of offsets `0, step, 2 step, ...`
    below the extents. An extent of zero or less runs nothing. Iterations run
    in any order and at the same time, so one must not touch an element that
    another writes. Inside an iteration, program order holds.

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

def Tile_LoadOp : Tile_Op<"load",
    [Tile_AccessOpInterface, AttrSizedOperandSegments, Tile_PadHasElementType<>]> {
  let summary = "Reads a tile from an array";
  let description = [{
    There is one offset for each axis of the array. Axis `i` of the tile runs
    along axis `axes[i]` of the array; by default the tile spans the last axes.
    An element outside the array, on either side, reads as `pad`, or as zero.

    ```mlir
    %x = tile.load %a[%m, %k] : memref<?x?xbf16> -> tensor<128x64xbf16>
    %y = tile.load %q[%b, %s, %h, %c0] axes [1, 3] pad %ninf
        : memref<?x?x?x?xf32> -> tensor<64x128xf32>
    ```
  }];
  let arguments = (ins Arg<Tile_Array, "", [MemRead]>:$array, Variadic<Index>:$offsets,
                       Optional<Tile_Element>:$pad, OptionalAttr<DenseI64ArrayAttr>:$axes);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = Tile_Access<>.format #
      "(`pad` $pad^)? attr-dict `:` type($array) `->` type($result)";
  let extraClassDeclaration = Tile_AccessMethods<"getResult()", "false">.declarations;
}

def Tile_StoreOp : Tile_Op<"store", [Tile_AccessOpInterface]> {
  let summary = "Writes a tile to an array";
  let description = [{
    Offsets and axes are those of `tile.load`. An element that falls outside
    the array is dropped.

    ```mlir
    tile.store %x, %c[%m, %n] : tensor<128x256xbf16> -> memref<?x?xbf16>
    ```
  }];
  let arguments = (ins Tile_Tile:$value, Arg<Tile_Array, "", [MemWrite]>:$array,
                       Variadic<Index>:$offsets, OptionalAttr<DenseI64ArrayAttr>:$axes);
  let assemblyFormat = "$value `,`" # Tile_Access<>.format #
      "attr-dict `:` type($value) `->` type($array)";
  let extraClassDeclaration = Tile_AccessMethods<"getValue()", "true">.declarations;
}

def Tile_DotOp : Tile_Op<"dot", [Pure, AllTypesMatch<["acc", "result"]>]> {
  let summary = "A matrix product, added to an accumulator";
  let description = [{
    Gives `acc + a @ b` for `a[M, K]` and `b[K, N]`, both `f16` or both `bf16`.
    Products are exact and are summed in `f32`, in an unspecified order.

    ```mlir
    %d = tile.dot %a, %b, %acc
        : tensor<128x64xbf16>, tensor<64x256xbf16> -> tensor<128x256xf32>
    ```
  }];
  let arguments = (ins Tile_Tile:$a, Tile_Tile:$b, Tile_Tile:$acc);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = [{
    $a `,` $b `,` $acc attr-dict `:` type($a) `,` type($b) `->` type($result)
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

def Tile_BroadcastOp : Tile_Op<"broadcast", [Pure]> {
  let summary = "Repeats a tile or a scalar along new axes";
  let description = [{
    `along` lists, in increasing order, the axes of the result that the source
    lacks. A scalar needs no list.

    ```mlir
    %rows = tile.broadcast %peak along [1] : tensor<128xf32> -> tensor<128x64xf32>
    %all = tile.broadcast %scale : f32 -> tensor<128x64xf32>
    ```
  }];
  let arguments = (ins AnyTypeOf<[Tile_Tile, Tile_Element]>:$source,
                       DefaultValuedOptionalAttr<DenseI64ArrayAttr, "{}">:$along);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = [{
    $source (`along` $along^)? attr-dict `:` type($source) `->` type($result)
  }];
  let hasVerifier = 1;
}

def Tile_TransposeOp : Tile_Op<"transpose", [Pure, AllElementTypesMatch<["source", "result"]>]> {
  let summary = "Permutes the axes of a tile";
  let description = [{
    Axis `i` of the result is axis `permutation[i]` of the source.

    ```mlir
    %t = tile.transpose %x [1, 0] : tensor<256x64xbf16> -> tensor<64x256xbf16>
    ```
  }];
  let arguments = (ins Tile_Tile:$source, DenseI64ArrayAttr:$permutation);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = "$source $permutation attr-dict `:` type($source) `->` type($result)";
  let hasVerifier = 1;
  let hasFolder = 1;
}

def Tile_IotaOp : Tile_Op<"iota", [Pure]> {
  let summary = "The integers 0, 1, 2, ... as a tile of rank 1";
  let description = [{
    ```mlir
    %i = tile.iota : tensor<128xi32>
    ```
  }];
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = "attr-dict `:` type($result)";
  let hasVerifier = 1;
}

#endif // RADDLE_DIALECT_TILE_IR_TILEOPS_TD
