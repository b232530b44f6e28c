// The tilegpu ops that work on tiles as values.

#ifndef RADDLE_DIALECT_TILEGPU_IR_TILEGPUOPS_TD
#define RADDLE_DIALECT_TILEGPU_IR_TILEGPUOPS_TD

include "mlir/Interfaces/InferIntRangeInterface.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"
include "raddle/Dialect/TileGPU/IR/TileGPUDialect.td"

defvar TileGPU_HasRange = DeclareOpInterfaceMethods<InferIntRangeInterface, ["inferResultRanges"]>;

class TileGPU_SameTile<string a, string b> : TraitList<[
    AllShapesMatch<[a, b]>, AllElementTypesMatch<[a, b]>]>;

def TileGPU_GridStrideOp : TileGPU_Op<"grid_stride", [Pure, TileGPU_HasRange]> {
  let summary = "This cluster's share of the work items";
  let description = [{
    The cluster takes items `first`, `first + stride`, ... below `count`: the
    results are its index and the number of clusters launched. Any number is
    correct. The launch plan starts one cluster for each item or, if
    `persistent`, at most as many as the chip holds at once.

    ```mlir
    %first, %stride = tilegpu.grid_stride %count persistent
    ```
  }];
  let arguments = (ins Index:$count, UnitAttr:$persistent);
  let results = (outs Index:$first, Index:$stride);
  let assemblyFormat = "$count (`persistent` $persistent^)? attr-dict";
}

def TileGPU_ClusterRankOp : TileGPU_Op<"cluster_rank", [Pure, TileGPU_HasRange]> {
  let summary = "The index of this block in its cluster";
  let results = (outs Index:$result);
  let assemblyFormat = "attr-dict";
}

def TileGPU_PeekOp : TileGPU_Op<"peek", [Pure, AttrSizedOperandSegments, Tile_PadHasElementType<>,
    TypesMatchWith<"the result has the array's element type", "array", "result",
                   "::mlir::getElementTypeOrSelf($_self)">]> {
  let summary = "Reads a scalar from an array that the kernel does not write";
  let description = [{
    It means a `tile.load` of rank 0 and its `tile.item`. Like arithmetic on
    scalars, it is repeated in each role that needs it.

    ```mlir
    %length = tilegpu.peek %lengths[%i] : memref<?xi32>
    ```
  }];
  let arguments = (ins Tile_Array:$array, Variadic<Index>:$offsets, Optional<Tile_Element>:$pad);
  let results = (outs Tile_Element:$result);
  let assemblyFormat = "$array `[` $offsets `]` (`pad` $pad^)? attr-dict `:` type($array)";
  let hasVerifier = 1;
}

def TileGPU_FetchOp : TileGPU_Op<"fetch",
    [Tile_BoxOpInterface, AttrSizedOperandSegments, Tile_PadHasElementType<>]> {
  let summary = "Loads a tile into shared memory";
  let description = [{
    It means what `tile.load` does. The path is `engine` (TMA); `stream`, in
    which the threads start copies of whole chunks and do not wait for them; or
    `threads` for the general copy, which takes any array. The last two zero the
    layout's padding. `multicast` says that all blocks of the cluster fetch the
    same tile, and may share the work. The tiles that pick `rows` are in shared
    memory.

    ```mlir
    %x = tilegpu.fetch engine %b[%k, %n] multicast
        : memref<?x?xbf16> -> !tilegpu.shared<64x256xbf16, inner 1, width 64>
    ```
  }];
  let arguments = (ins TileGPU_CopyPath:$path, Arg<Tile_Array, "", [MemRead]>:$array,
                       Variadic<Index>:$offsets, Optional<Tile_Element>:$pad,
                       OptionalAttr<DenseI64ArrayAttr>:$axes, UnitAttr:$multicast,
                       Variadic<TileGPU_SharedType>:$rows,
                       OptionalAttr<DenseI64ArrayAttr>:$rowAxes);
  let results = (outs TileGPU_SharedType:$result);
  let assemblyFormat = "$path" # Tile_Access<>.withRows # [{
    (`pad` $pad^)? (`multicast` $multicast^)? attr-dict
    `:` type($array) `->` qualified(type($result))
  }];
  let extraClassDeclaration = Tile_AccessMethods<"getResult()", "false">.declarations;
  let hasVerifier = 1;
}

def TileGPU_StageOp : TileGPU_Op<"stage", [Pure, TileGPU_SameTile<"source", "result">]> {
  let summary = "Moves a tile from registers to shared or tensor memory";
  let description = "The padding of the shared layout becomes zero.";
  let arguments = (ins TileGPU_RegisterTile:$source);
  let results = (outs TileGPU_StoredTile:$result);
  let assemblyFormat = "$source attr-dict `:` type($source) `->` type($result)";
  let hasVerifier = 1;
}

def TileGPU_ReadOp : TileGPU_Op<"read", [TileGPU_SameTile<"source", "result">]> {
  let summary = "Moves a tile from shared or tensor memory to registers";
  let arguments = (ins Arg<TileGPU_StoredTile, "", [MemRead]>:$source);
  let results = (outs TileGPU_RegisterTile:$result);
  let assemblyFormat = "$source attr-dict `:` type($source) `->` type($result)";
  let hasVerifier = 1;
}

def TileGPU_PickOp : TileGPU_Op<"pick", [AllElementTypesMatch<["source", "result"]>]> {
  let summary = "Reads each element of a tile from a place of its own in a shared tile";
  let description = [{
    There is one tile of `i32` or `index` for each axis of the source, in the
    result's shape and layout. An element outside the source is zero.

    ```mlir
    %y = tilegpu.pick %x[%i] : !shared, tensor<64xi32, #lanes> -> tensor<64xf32, #lanes>
    ```
  }];
  let arguments = (ins Arg<TileGPU_SharedType, "", [MemRead]>:$source,
                       Variadic<TileGPU_RegisterTile>:$indices);
  let results = (outs TileGPU_RegisterTile:$result);
  let assemblyFormat = [{
    $source `[` $indices `]` attr-dict
    `:` qualified(type($source)) (`,` type($indices)^)? `->` type($result)
  }];
  let hasVerifier = 1;
}

def TileGPU_ConvertOp : TileGPU_Op<"convert", [Pure, TileGPU_SameTile<"source", "result">]> {
  let summary = "Changes a tile's layout by renaming registers or by shuffles";
  let description = [{
    No element may change its warp. Other conversions are a `tilegpu.stage`
    and a `tilegpu.read`.
  }];
  let arguments = (ins TileGPU_RegisterTile:$source);
  let results = (outs TileGPU_RegisterTile:$result);
  let assemblyFormat = "$source attr-dict `:` type($source) `->` type($result)";
  let hasVerifier = 1;
}

def TileGPU_PartialReduceOp : TileGPU_Op<"partial_reduce",
    [Pure, AllElementTypesMatch<["source", "result"]>]> {
  let summary = "Reduces each warp's share of an axis";
  let description = [{
    The axis shrinks to one element for each warp along it. Reducing those
    gives the reduction of the source; how it is divided among them is up to
    the layout.

    ```mlir
    %parts = tilegpu.partial_reduce sum %x along 0
        : tensor<128x64xf32, #acc> -> tensor<8x64xf32, #parts>
    ```
  }];
  let arguments = (ins Tile_Reduction:$kind, TileGPU_RegisterTile:$source, I64Attr:$axis);
  let results = (outs TileGPU_RegisterTile:$result);
  let assemblyFormat = [{
    $kind $source `along` $axis attr-dict `:` type($source) `->` type($result)
  }];
  let hasVerifier = 1;
}

def TileGPU_MmaOp : TileGPU_Op<"mma"> {
  let summary = "Starts a dot on the matrix unit";
  let description = [{
    It means what a `fast` `tile.dot` does, with `a` or `b` first transposed if
    so marked. B is in shared memory, and A is there or in registers. The dots of
    a role run in the order they start, so the accumulator may be the future of
    an earlier one.

    ```mlir
    %f = tilegpu.mma %a, %b transposed, %acc
        : !a, !b, tensor<128x256xf32, #acc> -> !tilegpu.future<tensor<128x256xf32, #acc>>
    ```
  }];
  let arguments = (ins AnyTypeOf<[TileGPU_SharedType, TileGPU_RegisterTile]>:$a,
                       TileGPU_SharedType:$b,
                       AnyTypeOf<[TileGPU_RegisterTile, TileGPU_FutureType]>:$acc,
                       UnitAttr:$transposeA, UnitAttr:$transposeB, UnitAttr:$unsignedA,
                       UnitAttr:$unsignedB);
  let results = (outs TileGPU_FutureType:$future);
  let assemblyFormat = [{
    $a (`transposed` $transposeA^)? `,` $b (`transposed` $transposeB^)? `,` $acc attr-dict
    `:` type($a) `,` qualified(type($b)) `,` type($acc) `->` qualified(type($future))
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    ::mlir::RankedTensorType getAccumulatorType() { return getFuture().getType().getValue(); }
    /// The length of the sum.
    int64_t getK() { return getB().getType().getShape()[getTransposeB() ? 1 : 0]; }
  }];
}

def TileGPU_OperandOp : TileGPU_Op<"operand", [AllElementTypesMatch<["source", "result"]>]> {
  let summary = "A stretch of a dot's operand, in the registers where the warps need it";
  let description = [{
    The result is the part of the source, first transposed if so marked, that
    begins at `start` along `axis`, which is the one that the dot sums over. Past
    the source's end it is zero. From registers, this only renames.

    ```mlir
    %b1 = tilegpu.operand %b from 16 along 0 : !b -> tensor<16x256xbf16, #b>
    ```
  }];
  let arguments = (ins Arg<AnyTypeOf<[TileGPU_SharedType, TileGPU_RegisterTile]>, "",
                           [MemRead]>:$source,
                       ConfinedAttr<I64Attr, [IntNonNegative, IntMaxValue<1048576>]>:$start,
                       ConfinedAttr<I64Attr, [IntNonNegative, IntMaxValue<1>]>:$axis,
                       UnitAttr:$transposed);
  let results = (outs TileGPU_RegisterTile:$result);
  let assemblyFormat = [{
    $source (`transposed` $transposed^)? `from` $start `along` $axis attr-dict
    `:` type($source) `->` type($result)
  }];
  let hasVerifier = 1;
}

def TileGPU_WarpDotOp : TileGPU_Op<"warp_dot", [Pure, AllTypesMatch<["acc", "result"]>]> {
  let summary = "A dot for which each warp uses the matrix unit by itself";
  let description = [{
    It means what a `fast` `tile.dot` does. All three tiles are in registers.

    ```mlir
    %d = tilegpu.warp_dot %a1, %b1, %acc
        : tensor<128x16xbf16, #a>, tensor<16x256xbf16, #b> -> tensor<128x256xf32, #acc>
    ```
  }];
  let arguments = (ins TileGPU_RegisterTile:$a, TileGPU_RegisterTile:$b, TileGPU_RegisterTile:$acc,
                       UnitAttr:$unsignedA, UnitAttr:$unsignedB);
  let results = (outs TileGPU_RegisterTile:$result);
  let assemblyFormat = "$a `,` $b `,` $acc attr-dict `:` type($a) `,` type($b) `->` type($result)";
  let hasVerifier = 1;
}

def TileGPU_FmaDotOp : TileGPU_Op<"fma_dot", [AllTypesMatch<["acc", "result"]>]> {
  let summary = "A dot that the threads compute themselves";
  let description = [{
    It means what `tile.dot` does, with `a` or `b` first transposed if so
    marked, and takes the types that the matrix unit cannot multiply exactly.

    ```mlir
    %d = tilegpu.fma_dot %a, %b, %acc : !a, !b -> tensor<64x64xf32, #blocks>
    ```
  }];
  let arguments = (ins Arg<TileGPU_SharedType, "", [MemRead]>:$a,
                       Arg<TileGPU_SharedType, "", [MemRead]>:$b, TileGPU_RegisterTile:$acc,
                       UnitAttr:$transposeA, UnitAttr:$transposeB);
  let results = (outs TileGPU_RegisterTile:$result);
  let assemblyFormat = [{
    $a (`transposed` $transposeA^)? `,` $b (`transposed` $transposeB^)? `,` $acc attr-dict
    `:` qualified(type($a)) `,` qualified(type($b)) `->` type($result)
  }];
  let hasVerifier = 1;
}

def TileGPU_WaitOp : TileGPU_Op<"wait", [
    TypesMatchWith<"the result is the future's value", "future", "result",
                   "::mlir::cast<FutureType>($_self).getValue()">]> {
  let summary = "Waits for a dot to end";
  let description = [{
    `reading` lists the dot's operands, which stay in use until here. If the
    result is unused, the wait only frees them. `pending` is the number of
    later dots that may go on running; `-tilegpu-count-waits` fills it in.

    ```mlir
    %d = tilegpu.wait %f reading(%a, %b : !a, !b) pending 1
        : !tilegpu.future<tensor<128x256xf32, #acc>>
    ```
  }];
  let arguments = (ins TileGPU_FutureType:$future,
                       Variadic<AnyTypeOf<[TileGPU_SharedType, TileGPU_RegisterTile]>>:$reading,
                       DefaultValuedOptionalAttr<ConfinedAttr<I64Attr, [IntNonNegative]>,
                                                 "0">:$pending);
  let results = (outs TileGPU_RegisterTile:$result);
  let assemblyFormat = [{
    $future (`reading` `(` $reading^ `:` type($reading) `)`)? (`pending` $pending^)? attr-dict
    `:` qualified(type($future))
  }];
}

def TileGPU_BufferedStoreOp : TileGPU_Op<"buffered_store", [Tile_BoxOpInterface]> {
  let summary = "Stores a tile by way of a small buffer for each warp";
  let description = [{
    It means what `tile.store` does, for layouts whose direct stores would not
    coalesce. Each warp writes a box of its piece to the buffer, sends it on by
    the given path, and goes on to the next box; warps do not wait for each
    other. Stores by the `engine` end at a later `tilegpu.drain`. The buffer may
    be a shared tile that nothing reads any more, given with its type in
    parentheses. With `add`, the engine adds to each element atomically.

    ```mlir
    tilegpu.buffered_store engine %x, %c[%m, %n] through %buffer
        : tensor<128x256xbf16, #acc> -> memref<?x?xbf16>
    ```
  }];
  let arguments = (ins TileGPU_CopyPath:$path, TileGPU_RegisterTile:$value,
                       Arg<Tile_Array, "", [MemWrite]>:$array, Variadic<Index>:$offsets,
                       Arg<AnyTypeOf<[TileGPU_MemoryType, TileGPU_SharedType]>, "",
                           [MemRead, MemWrite]>:$buffer,
                       OptionalAttr<DenseI64ArrayAttr>:$axes, UnitAttr:$add);
  let assemblyFormat = "$path (`add` $add^)? $value `,`" # Tile_Access<>.format #
      "`through` $buffer `` custom<BufferType>(type($buffer)) attr-dict" #
      "`:` type($value) `->` type($array)";
  let extraClassDeclaration = Tile_AccessMethods<"getValue()", "true">.declarations # [{
    /// The size of the buffer, or 0 if it is not known.
    int64_t getBufferBytes();
  }];
  let hasVerifier = 1;
}

def TileGPU_DrainOp : TileGPU_Op<"drain"> {
  let summary = "Waits until the stores that this warp gave to the engine are done";
  let description = [{
    It also orders the warp's own accesses before the engine's later ones. With
    `buffers`, it only waits until the engine has read the warp's buffer.
  }];
  let arguments = (ins UnitAttr:$buffers);
  let assemblyFormat = "(`buffers` $buffers^)? attr-dict";
}

def TileGPU_SyncOp : TileGPU_Op<"sync"> {
  let summary = "Waits for all threads of the role, block or cluster";
  let description = [{
    What they wrote before, and the barriers they initialised, are visible
    after. With `relaxed`, only the barriers need be and, within one block, what
    is in shared memory. `urgent` says whether the warps go on ahead of others.
  }];
  let arguments = (ins TileGPU_Scope:$scope, UnitAttr:$relaxed, OptionalAttr<BoolAttr>:$urgent);
  let builders = [OpBuilder<(ins "Scope":$scope, CArg<"bool", "false">:$relaxed), [{
    build($_builder, $_state, scope, relaxed, ::mlir::BoolAttr());
  }]>];
  let assemblyFormat = "$scope (`relaxed` $relaxed^)? (`urgent` $urgent^)? attr-dict";
}

def TileGPU_LandOp : TileGPU_Op<"land"> {
  let summary = "Waits until this thread's streams have landed, but for the latest";
  let description = [{
    `pending` copies may go on. They are counted as the target does: in tiles,
    or in instructions.
  }];
  let arguments = (ins ConfinedAttr<I64Attr, [IntNonNegative]>:$pending);
  let assemblyFormat = "`pending` $pending attr-dict";
}

def TileGPU_AllocOp : TileGPU_Op<"alloc"> {
  let summary = "Reserves shared memory for the whole run of the block";
  let description = [{
    `-tilegpu-allocate` assigns the offset.

    ```mlir
    %memory = tilegpu.alloc 32768 align 1024 at 0
    ```
  }];
  let arguments = (ins ConfinedAttr<I64Attr, [IntNonNegative]>:$bytes,
                       ConfinedAttr<I64Attr, [IntPowerOf2, IntMaxValue<1024>]>:$alignment,
                       OptionalAttr<ConfinedAttr<I64Attr, [IntNonNegative]>>:$offset);
  let results = (outs Res<TileGPU_MemoryType, "", [MemAlloc]>:$result);
  let assemblyFormat = "$bytes `align` $alignment (`at` $offset^)? attr-dict";
}

def TileGPU_ArrayOp : TileGPU_Op<"array", [Pure]> {
  let summary = "Shared memory, seen as an on-chip array";
  let description = [{
    A `tile.local` becomes this and a `tilegpu.fill`.

    ```mlir
    %counts = tilegpu.array %memory : memref<256xi32, #tile.on_chip>
    ```
  }];
  let arguments = (ins TileGPU_MemoryType:$memory);
  let results = (outs Tile_Array:$result);
  let assemblyFormat = "$memory attr-dict `:` type($result)";
  let hasVerifier = 1;
}

def TileGPU_FillOp : TileGPU_Op<"fill", [Tile_AccessOpInterface,
    TypesMatchWith<"the value has the array's element type", "array", "value",
                   "::mlir::getElementTypeOrSelf($_self)">]> {
  let summary = "Sets every element of an on-chip array";
  let arguments = (ins Tile_Element:$value, Arg<Tile_Array, "", [MemWrite]>:$array);
  let assemblyFormat = "$value `,` $array attr-dict `:` type($array)";
  let extraClassDeclaration = "bool isWrite() { return true; }";
  let hasVerifier = 1;
}

include "raddle/Dialect/TileGPU/IR/TileGPUMemoryOps.td"
include "raddle/Dialect/TileGPU/IR/TileGPUTensorOps.td"

#endif // RADDLE_DIALECT_TILEGPU_IR_TILEGPUOPS_TD
