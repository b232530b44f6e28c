// The tilegpu ops for a matrix unit that has a memory of its own. TileGPUOps.td includes this file.

def TileGPU_OpenOp : TileGPU_Op<"open"> {
  let summary = "Starts a sum of dots in tensor memory";
  let description = [{
    The sum is zero, but only its first dot writes it, so it must have one
    before its tile is read. Once there are rings, it lies `in` the slot that an
    `aref.reserve` gave.

    ```mlir
    %zero = tilegpu.open : !tilegpu.sum<tensor<128x256xf32, #rows>>
    ```
  }];
  let arguments = (ins Optional<TileGPU_TmemType>:$place);
  let results = (outs Res<TileGPU_SumType, "", [MemAlloc]>:$sum);
  let assemblyFormat = [{
    (`in` $place^ `:` qualified(type($place)))? attr-dict `:` qualified(type($sum))
  }];
  let hasVerifier = 1;
}

def TileGPU_TensorDotOp : TileGPU_Op<"tensor_dot", [AllTypesMatch<["acc", "result"]>]> {
  let summary = "Adds a dot to a sum in tensor memory";
  let description = [{
    It means what a `fast` `tile.dot` does, with `a` or `b` first transposed if
    so marked. B is in shared memory, and A is there or in tensor memory. The
    sum changes in place, so `acc` has no other use. One thread starts the dot,
    and nothing waits for it: a slot that its role gives back or fills
    afterwards changes hands when the dot has ended. Scales are in tensor memory.

    In a kernel marked `tilegpu.paired`, every B is `halved`, and the first
    block of each cluster of two starts the dots of both.

    ```mlir
    %next = tilegpu.tensor_dot %a, %b transposed, %sum : !a, !b -> !sum
    ```
  }];
  let arguments = (ins Arg<TileGPU_StoredTile, "", [MemRead]>:$a,
                       Arg<TileGPU_SharedType, "", [MemRead]>:$b, TileGPU_SumType:$acc,
                       Arg<Variadic<TileGPU_TmemType>, "", [MemRead]>:$scales,
                       UnitAttr:$transposeA, UnitAttr:$transposeB, UnitAttr:$unsignedA,
                       UnitAttr:$unsignedB);
  let results = (outs TileGPU_SumType:$result);
  let assemblyFormat = [{
    $a (`transposed` $transposeA^)? `,` $b (`transposed` $transposeB^)? `,` $acc
    (`scaled` `(` $scales^ `:` qualified(type($scales)) `)`)? attr-dict
    `:` type($a) `,` qualified(type($b)) `->` qualified(type($result))
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    ::mlir::RankedTensorType getAccumulatorType() { return getType().getValue(); }
    /// The length of the sum.
    int64_t getK() { return getB().getType().getShape()[getTransposeB() ? 1 : 0]; }
  }];
}

def TileGPU_CloseOp : TileGPU_Op<"close", [Pure,
    TypesMatchWith<"the tile is the sum's", "sum", "result",
                   "TmemType::get($_ctxt, ::mlir::cast<SumType>($_self).getValue())">]> {
  let summary = "Ends a sum of dots, and gives it as a tile that any role can read";
  let description = "Like a fetch or a stage, it fills the slot of a ring.";
  let arguments = (ins TileGPU_SumType:$sum);
  let results = (outs TileGPU_TmemType:$result);
  let assemblyFormat = "$sum attr-dict `:` qualified(type($sum))";
}

def TileGPU_TensorAllocOp : TileGPU_Op<"tensor_alloc"> {
  let summary = "Takes all of tensor memory for the block";
  let description = [{
    It needs a word of shared memory to answer in. Other warps may use the
    memory after a `tilegpu.sync`.
  }];
  let arguments = (ins TileGPU_MemoryType:$word);
  let results = (outs TileGPU_MemoryType:$result);
  let assemblyFormat = "$word attr-dict";
}

def TileGPU_TensorFreeOp : TileGPU_Op<"tensor_free"> {
  let summary = "Gives tensor memory back, after a `tilegpu.sync`";
  let arguments = (ins TileGPU_MemoryType:$memory);
  let assemblyFormat = "$memory attr-dict";
}

def TileGPU_CommitOp : TileGPU_Op<"commit"> {
  let summary = "Arrives once at a barrier, when the dots that this thread has started have ended";
  let description = "`cluster` arrives at this barrier in every block.";
  let arguments = (ins TileGPU_MemoryType:$barriers, I32:$index, UnitAttr:$cluster);
  let assemblyFormat = "$barriers `[` $index `]` (`cluster` $cluster^)? attr-dict";
}
