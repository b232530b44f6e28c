// The tilegpu ops that rings are lowered to: mutable buffers, and barriers with phases.
// TileGPUOps.td includes this file.

// A barrier counts arrivals and bytes in 20 bits.
def TileGPU_BarrierCount : ConfinedAttr<I64Attr, [IntMinValue<1>, IntMaxValue<1048575>]>;

def TileGPU_ViewOp : TileGPU_Op<"view", [Pure]> {
  let summary = "The tile that starts at a byte of shared memory, or a column of tensor memory";
  let arguments = (ins TileGPU_MemoryType:$memory, I32:$offset);
  let results = (outs TileGPU_StoredTile:$result);
  let assemblyFormat = "$memory `[` $offset `]` attr-dict `:` type($result)";
}

def TileGPU_CopyOp : TileGPU_Op<"copy",
    [Tile_BoxOpInterface, AttrSizedOperandSegments, Tile_PadHasElementType<>]> {
  let summary = "A `tilegpu.fetch` into a given place";
  let description = [{
    With a barrier, one thread gives the copy to the engine, which counts the
    bytes off that barrier as they land. Without, all threads of the role copy;
    if `streamed`, the tile is whole only after a `tilegpu.land`, and if
    `in_flight`, after the phase of the `tilegpu.arrive` that is marked so too.
    `first` signals the barrier of a pair's first block, as on an `arrive` or an
    `expect`.

    ```mlir
    tilegpu.copy %a[%m, %k] into %tile signal %full[%slot] : memref<?x?xbf16> -> !a
    ```
  }];
  let arguments = (ins Arg<Tile_Array, "", [MemRead]>:$array, Variadic<Index>:$offsets,
                       Optional<Tile_Element>:$pad,
                       Arg<TileGPU_SharedType, "", [MemWrite]>:$destination,
                       Optional<TileGPU_MemoryType>:$barriers, Optional<I32>:$index,
                       OptionalAttr<DenseI64ArrayAttr>:$axes, UnitAttr:$multicast,
                       Variadic<TileGPU_SharedType>:$rows,
                       OptionalAttr<DenseI64ArrayAttr>:$rowAxes, UnitAttr:$streamed,
                       UnitAttr:$inFlight, UnitAttr:$first);
  let assemblyFormat = Tile_Access<>.withRows # [{
    (`pad` $pad^)? `into` $destination (`signal` $barriers^ `[` $index `]`)?
    (`multicast` $multicast^)? (`streamed` $streamed^)? (`in_flight` $inFlight^)?
    (`first` $first^)? attr-dict
    `:` type($array) `->` qualified(type($destination))
  }];
  let extraClassDeclaration = Tile_AccessMethods<"getDestination()", "false">.declarations # [{
    /// The blocks that each of its boxes lands in.
    int64_t countSharers();
    CopyPath getPath() {
      if (getBarriers())
        return CopyPath::Engine;
      return getStreamed() ? CopyPath::Stream : CopyPath::Threads;
    }
  }];
  let hasVerifier = 1;
}

def TileGPU_WriteOp : TileGPU_Op<"write", [TileGPU_SameTile<"source", "destination">]> {
  let summary = "A `tilegpu.stage` into a given place";
  let arguments = (ins TileGPU_RegisterTile:$source,
                       Arg<TileGPU_StoredTile, "", [MemWrite]>:$destination);
  let assemblyFormat = [{
    $source `into` $destination attr-dict `:` type($source) `->` type($destination)
  }];
  let hasVerifier = 1;
}

def TileGPU_InitBarriersOp : TileGPU_Op<"init_barriers"> {
  let summary = "Makes an array of barriers";
  let description = [{
    A barrier's phase ends when it has had `arrivals` arrivals and all the
    bytes it expects.
  }];
  let arguments = (ins TileGPU_MemoryType:$barriers, TileGPU_BarrierCount:$count,
                       TileGPU_BarrierCount:$arrivals);
  let assemblyFormat = "$barriers `count` $count `arrivals` $arrivals attr-dict";
}

def TileGPU_AwaitOp : TileGPU_Op<"await"> {
  let summary = "Waits until a barrier's phase of the given parity has ended";
  let description = [{
    On a new barrier, parity 1 counts as ended. `fenced` orders what threads
    wrote before the reads of the matrix unit, which those threads cannot do for
    copies in flight.
  }];
  let arguments = (ins TileGPU_MemoryType:$barriers, I32:$index, I32:$parity, UnitAttr:$fenced);
  let assemblyFormat = "$barriers `[` $index `]` `parity` $parity (`fenced` $fenced^)? attr-dict";
}

def TileGPU_ArriveOp : TileGPU_Op<"arrive"> {
  let summary = "Each warp arrives once at a barrier";
  let description = [{
    The warp first waits for all its lanes, unless they are known to be
    `converged`. `fenced` orders their loads and stores before those of the copy
    engine and the matrix unit. `cluster` arrives at this barrier in every
    block, and `first` in the cluster's first. With `in_flight`, the phase also
    lasts until the lanes' copies have landed.
  }];
  let arguments = (ins TileGPU_MemoryType:$barriers, I32:$index, UnitAttr:$converged,
                       UnitAttr:$fenced, UnitAttr:$cluster, UnitAttr:$inFlight, UnitAttr:$first);
  let assemblyFormat = [{
    $barriers `[` $index `]`
    oilist(`converged` $converged | `fenced` $fenced | `cluster` $cluster | `in_flight` $inFlight |
           `first` $first)
    attr-dict
  }];
}

def TileGPU_ExpectOp : TileGPU_Op<"expect"> {
  let summary = "One thread arrives at a barrier, and tells it how many bytes will follow";
  let arguments = (ins TileGPU_MemoryType:$barriers, I32:$index, TileGPU_BarrierCount:$bytes,
                       UnitAttr:$first);
  let assemblyFormat = "$barriers `[` $index `]` `bytes` $bytes (`first` $first^)? attr-dict";
}

def TileGPU_LeaderOp : TileGPU_Op<"leader", [SingleBlock, NoTerminator, RecursiveMemoryEffects]> {
  let summary = "Runs its body on one thread of the role, always the same";
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "attr-dict-with-keyword $region";
}

def TileGPU_GroupIndexOp : TileGPU_Op<"group_index", [Pure]> {
  let summary = "The index of this warp group in the block";
  let results = (outs I32:$result);
  let assemblyFormat = "attr-dict";
}
