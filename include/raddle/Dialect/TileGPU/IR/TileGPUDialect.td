// The tilegpu dialect, its layouts and its types.

#ifndef RADDLE_DIALECT_TILEGPU_IR_TILEGPUDIALECT_TD
#define RADDLE_DIALECT_TILEGPU_IR_TILEGPUDIALECT_TD

include "mlir/IR/BuiltinTypeInterfaces.td"
include "mlir/IR/TensorEncoding.td"
include "raddle/Dialect/Tile/IR/TileDialect.td"
include "raddle/Dialect/TileGPU/IR/TileGPUEnums.td"

def TileGPU_Dialect : Dialect {
  let name = "tilegpu";
  let cppNamespace = "::raddle::tilegpu";
  let summary = "How the chip does it: layouts, storage, asynchronous copies and dots";
  let description = [{
    A tile in registers is a `tensor` with a `#tilegpu.registers` layout, and a
    tile in shared or tensor memory is a `!tilegpu.shared` or a `!tilegpu.tmem`.
    All are immutable values.
    Every move between layouts or memories is an op, so a schedule sees all
    that costs time or space. The dialect mixes with `tile`: elementwise ops,
    broadcasts, transposes, reductions inside a warp and direct loads and
    stores keep their ops and gain layouts.

    A second group of ops, from `tilegpu.alloc` on, appears when rings are
    lowered. They name memory and barriers, and the interpreter stops above
    them.

    A kernel carries the attributes `tilegpu.target` (a string),
    `tilegpu.mapping` (what the user asked for), and the choices made:
    `tilegpu.cluster`, `tilegpu.groups`, `tilegpu.shared_bytes` and
    `tilegpu.paired`, for [dots of two blocks](../blackwell.md#pairs). On a
    direct load or store, `tilegpu.vector` is the number of elements that one
    instruction moves, and `tilegpu.streamed` gives a load the addressing of a
    `stream` fetch. An `scf.for` may be marked `tilegpu.grid`, if it walks
    over iterations of the grid, or `tilegpu.while`, if its first variable is an
    `i1` and it ends as soon as that is false.
  }];
  let dependentDialects = ["::raddle::tile::TileDialect"];
  let useDefaultAttributePrinterParser = 1;
  let useDefaultTypePrinterParser = 1;
  let hasOperationAttrVerify = 1;
}

def TileGPU_RegistersAttr : AttrDef<TileGPU_Dialect, "Registers",
    [DeclareAttrInterfaceMethods<VerifiableTensorEncoding>]> {
  let mnemonic = "registers";
  let summary = "The layout of a tile in registers";
  let description = [{
    The rank, then mixed-radix digits from the least significant. Each is a
    hardware index, a size, and after the colon the axis it counts along; a
    digit with no axis replicates. Warps are numbered across all groups of the
    role. A layout may cover more than the tile, and the rest is padding.

    ```mlir
    #tilegpu.registers<2, [reg 2:1, lane 4:1, lane 8:0, reg 2:0, reg 22:1, warp 8:0]>
    ```
  }];
  let parameters = (ins AttrParameter<"::raddle::RegisterLayout", "",
                                      "const ::raddle::RegisterLayout &">:$layout);
  let hasCustomAssemblyFormat = 1;
}

def TileGPU_MappingAttr : AttrDef<TileGPU_Dialect, "Mapping"> {
  let mnemonic = "mapping";
  let summary = "The choices about speed that the user has pinned";
  let description = [{
    The keys are those of a mapping file, with `loops` as JSON in a string.

    ```mlir
    #tilegpu.mapping<groups = 2, stages = 3, cluster = 1>
    ```
  }];
  let parameters = (ins OptionalParameter<"std::optional<unsigned>">:$groups,
                        OptionalParameter<"std::optional<unsigned>">:$stages,
                        OptionalParameter<"std::optional<unsigned>">:$cluster,
                        OptionalParameter<"std::optional<unsigned>">:$order,
                        OptionalParameter<"std::optional<bool>">:$persistent,
                        OptionalParameter<"std::optional<bool>">:$specialize,
                        OptionalParameter<"std::optional<unsigned>">:$registers,
                        OptionalParameter<"std::optional<bool>">:$register_operands,
                        OptionalParameter<"std::optional<bool>">:$solve,
                        OptionalParameter<"std::optional<unsigned>">:$reserve,
                        OptionalParameter<"std::optional<unsigned>">:$work,
                        OptionalParameter<"std::optional<unsigned>">:$optima,
                        OptionalParameter<"std::optional<unsigned>">:$seed,
                        OptionalParameter<"std::optional<unsigned>">:$compute_roles,
                        OptionalParameter<"::mlir::StringAttr">:$loops);
  let assemblyFormat = "`<` struct(params) `>`";
  let genVerifyDecl = 1;
}

def TileGPU_SharedType : TypeDef<TileGPU_Dialect, "Shared", [ShapedTypeInterface]> {
  let mnemonic = "shared";
  let summary = "tile in shared memory";
  let description = [{
    The `inner` axis is cut into panels of `width` elements, and lines of 32,
    64 or 128 bytes are swizzled. `padded` gives the extents stored where they
    exceed the tile's. `swizzle` replaces the usual one: its entry `i` is XORed
    into the offsets that have bit `7 + i`. Of a tile that is `halved` along an
    axis, each block of a pair stores its own half; the engine fills it, and only
    dots read it.

    ```mlir
    !tilegpu.shared<64x256xbf16, inner 1, width 64>
    !tilegpu.shared<100x40xf16, inner 1, width 16, padded [128, 48]>
    !tilegpu.shared<64x256xbf16, inner 1, width 64, swizzle [0, 64]>
    ```
  }];
  let parameters = (ins ArrayRefParameter<"int64_t">:$shape, "::mlir::Type":$elementType,
                        "int64_t":$inner, "int64_t":$width,
                        ArrayRefParameter<"int64_t">:$extents,
                        ArrayRefParameter<"int64_t">:$swizzle,
                        "std::optional<int64_t>":$halved);
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    static SharedType get(::mlir::ShapedType tile, const ::raddle::SharedLayout &layout);
    /// Of what one block stores.
    ::raddle::SharedLayout getLayout() const;
    bool isPadded() const { return getShape() != getExtents(); }

    bool hasRank() const { return true; }
    ::mlir::ShapedType cloneWith(std::optional<::llvm::ArrayRef<int64_t>> shape,
                                 ::mlir::Type elementType) const;
  }];
}

def TileGPU_FutureType : TypeDef<TileGPU_Dialect, "Future"> {
  let mnemonic = "future";
  let summary = "future";
  let description = "The result of a dot that may still be running.";
  let parameters = (ins "::mlir::RankedTensorType":$value);
  let assemblyFormat = "`<` $value `>`";
  let genVerifyDecl = 1;
}

def TileGPU_TmemType : TypeDef<TileGPU_Dialect, "Tmem", [ShapedTypeInterface]> {
  let mnemonic = "tmem";
  let summary = "tile in tensor memory";
  let description = [{
    Each of the memory's lanes holds a row, and further blocks of rows take
    further columns. A warp reaches only a quarter of the lanes, so the type
    names the layout in which threads write and read the tile. Tiles of 8 bits
    are a dot's scales, of which every quarter has a copy; threads only write them.

    ```mlir
    !tilegpu.tmem<tensor<128x256xf32, #tilegpu.registers<2, [reg 256:1, lane 32:0, warp 4:0]>>>
    ```
  }];
  let parameters = (ins "::mlir::RankedTensorType":$value);
  let assemblyFormat = "`<` $value `>`";
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    bool hasRank() const { return true; }
    ::llvm::ArrayRef<int64_t> getShape() const { return getValue().getShape(); }
    ::mlir::Type getElementType() const { return getValue().getElementType(); }
    ::mlir::ShapedType cloneWith(std::optional<::llvm::ArrayRef<int64_t>> shape,
                                 ::mlir::Type elementType) const;
  }];
}

def TileGPU_SumType : TypeDef<TileGPU_Dialect, "Sum"> {
  let mnemonic = "sum";
  let summary = "open sum";
  let description = "A tile in tensor memory to which dots are still being added.";
  let parameters = (ins "::mlir::RankedTensorType":$value);
  let assemblyFormat = "`<` $value `>`";
  let genVerifyDecl = 1;
}

def TileGPU_StoredTile : AnyTypeOf<[TileGPU_SharedType, TileGPU_TmemType], "",
                                   "::mlir::ShapedType">;

def TileGPU_MemoryType : TypeDef<TileGPU_Dialect, "Memory"> {
  let mnemonic = "memory";
  let summary = "memory";
  let description = "Untyped bytes of shared memory, or columns of tensor memory.";
}

def TileGPU_RegisterTile : Type<
    And<[Tile_Tile.predicate, CPred<"::raddle::tilegpu::hasLayout($_self)">]>,
    "tile with a register layout", "::mlir::RankedTensorType">;

class TileGPU_Op<string mnemonic, list<Trait> traits = []>
    : Op<TileGPU_Dialect, mnemonic, traits>;

#endif // RADDLE_DIALECT_TILEGPU_IR_TILEGPUDIALECT_TD
