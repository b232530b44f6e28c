// The tile dialect, its attributes, and the constraints that its ops share.

#ifndef RADDLE_DIALECT_TILE_IR_TILEDIALECT_TD
#define RADDLE_DIALECT_TILE_IR_TILEDIALECT_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"

def Tile_Dialect : Dialect {
  let name = "tile";
  let cppNamespace = "::raddle::tile";
  let summary = "What a kernel computes: sequential, by value, with no hardware";
  let description = [{
    A kernel is a `func.func` without results. Its parameters are arrays
    (`memref`s) and scalars, and it holds one `tile.grid`. Tiles are static
    `tensor`s of any extent. The elementwise ops of `arith` and `math` apply to
    tiles and scalars, and `scf.for`, `scf.while` and `scf.if` nest freely. A
    parameter may have the attributes `tile.name` (a string, for messages) and
    `tile.unsigned` (callers pass unsigned integers).

    A `math.exp2` of `f32` may have `tile.polynomial`, a float from 0 to 1. That
    share of each thread's elements is then computed by the arithmetic units,
    to a relative error of 1.1e-4. Below -126 they may give zero, and from 127.5
    infinity. The interpreter ignores it.

    An array's type gives its *class*: the axis with unit stride, which is the
    last unless a layout such as `strided<[1, ?]>` says otherwise, and 16-byte
    alignment, unless it is marked `#tile.unaligned`. The class is a hint about
    what to make fast. A bundle also holds a general variant that takes any
    strides and alignment.
  }];
  let useDefaultAttributePrinterParser = 1;
  let hasOperationAttrVerify = 1;
  let hasRegionArgAttrVerify = 1;
  let hasConstantMaterializer = 1;
  let dependentDialects = ["::mlir::arith::ArithDialect"];
}

def Tile_UnalignedAttr : AttrDef<Tile_Dialect, "Unaligned"> {
  let mnemonic = "unaligned";
  let summary = "Marks an array of which no alignment may be assumed";
  let description = [{
    Without this mark, an array with a unit-stride axis is *aligned*: its
    address and its other strides are multiples of 16 bytes, and its extents
    fit 31 bits. The launch plan checks that.

    Where no stride is known, `inner` names the axis most likely to have the
    least, which is otherwise taken to be the last.

    ```mlir
    memref<?x?xbf16, #tile.unaligned>
    memref<?x?xbf16, strided<[?, ?]>, #tile.unaligned<inner = 0>>
    ```
  }];
  let parameters = (ins OptionalParameter<"std::optional<unsigned>">:$inner);
  let assemblyFormat = "(`<` `inner` `=` $inner^ `>`)?";
}

def Tile_OnChipAttr : AttrDef<Tile_Dialect, "OnChip"> {
  let mnemonic = "on_chip";
  let summary = "Marks an array that `tile.local` made, or a view of one";
}

def Tile_Reduction : I32EnumAttr<"Reduction", "how elements combine", [
    I32EnumAttrCase<"Sum", 0, "sum">,
    I32EnumAttrCase<"Max", 1, "max">,
    I32EnumAttrCase<"Min", 2, "min">]> {
  let cppNamespace = "::raddle::tile";
}

defvar Tile_Stored = [F8E4M3FN, F8E5M2, F8E4M3FNUZ, F8E5M2FNUZ, F16, BF16, F32, F64,
                      I1, I8, I16, I32, I64];

def Tile_Element : AnyTypeOf<!listconcat(Tile_Stored, [Index]),
                             "scalar (a float of 8 to 64 bits, i1 to i64 or index)">;

def Tile_Tile : Type<StaticShapeTensorOf<[Tile_Element]>.predicate,
                     "tile (a static tensor of floats of 8 to 64 bits, i1 to i64 or index)",
                     "::mlir::RankedTensorType">;

def Tile_Array : Type<MemRefOf<Tile_Stored>.predicate,
                      "array (a memref of floats of 8 to 64 bits or i1 to i64)",
                      "::mlir::MemRefType">;

def Tile_IndexTile : Type<StaticShapeTensorOf<[Index]>.predicate, "tile of index",
                          "::mlir::RankedTensorType">;

def Tile_AccessOpInterface : OpInterface<"AccessOpInterface"> {
  let cppNamespace = "::raddle::tile";
  let description = "An op that reads or writes an array.";
  let methods = [
    InterfaceMethod<"The array, or a view of it.", "::mlir::TypedValue<::mlir::MemRefType>",
                    "getArray">,
    InterfaceMethod<"Whether the array is written.", "bool", "isWrite">
  ];
}

def Tile_BoxOpInterface : OpInterface<"BoxOpInterface", [Tile_AccessOpInterface]> {
  let cppNamespace = "::raddle::tile";
  let description = "An access to a box of an array, or to some of its rows.";
  let methods = [
    InterfaceMethod<"The tile's first index on each axis of the array.",
                    "::mlir::Operation::operand_range", "getOffsets">,
    InterfaceMethod<"The `axes` attribute, or null.", "::mlir::DenseI64ArrayAttr", "getAxesAttr">,
    InterfaceMethod<"The tile's type.", "::mlir::ShapedType", "getTileType">,
    InterfaceMethod<"The tiles that pick the rows.", "::mlir::Operation::operand_range", "getRows",
                    (ins), [{}], [{ return $_op->getOperands().take_front(0); }]>,
    InterfaceMethod<"The array's axis for each of those, or null.", "::mlir::DenseI64ArrayAttr",
                    "getRowAxesAttr", (ins), [{}], [{ return {}; }]>
  ];
  let extraClassDeclaration = [{
    /// For each axis of the tile, the axis of the array that it runs along.
    ::llvm::SmallVector<int64_t> getArrayAxes();
  }];
  let verify = [{ return ::raddle::tile::verifyBox($_op); }];
}

// The parts of an access's syntax that name the tile.
class Tile_Access {
  string format = " $array `[` $offsets `]` (`axes` $axes^)? ";
  string withRows = format # "(`rows` $rowAxes^ ` ` `(` $rows `:` type($rows) `)`)? ";
}

class Tile_AccessMethods<string tile, string writes> {
  code declarations =
      "::mlir::ShapedType getTileType() { return ::mlir::cast<::mlir::ShapedType>(" # tile #
      ".getType()); }\n bool isWrite() { return " # writes # "; }\n";
}

class Tile_PadHasElementType : OptionalTypesMatchWith<
    "the padding has the array's element type", "array", "pad",
    "::mlir::cast<::mlir::MemRefType>($_self).getElementType()">;

#endif // RADDLE_DIALECT_TILE_IR_TILEDIALECT_TD
