// The aref dialect, its types, and the attributes that store a schedule.

#ifndef RADDLE_DIALECT_AREF_IR_AREFDIALECT_TD
#define RADDLE_DIALECT_AREF_IR_AREFDIALECT_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/OpBase.td"

def Aref_Dialect : Dialect {
  let name = "aref";
  let cppNamespace = "::raddle::aref";
  let summary = "Who waits for whom: roles, and the rings between them";
  let description = [{
    The *roles* of a kernel run at the same time, each on its own warp groups.
    They exchange tiles only through *asynchronous references* (Tawa,
    arXiv 2510.14719): rings of slots that one role fills and others borrow,
    first in, first out. A ring may also lead from a role to itself.

    Before the roles are separated, the schedule is two attributes:
    `aref.roles` on the kernel, a list of `#aref.role`, and `aref.place` on its
    ops.
  }];
  let useDefaultAttributePrinterParser = 1;
  let useDefaultTypePrinterParser = 1;
  let hasOperationAttrVerify = 1;
}

def Aref_RoleAttr : AttrDef<Aref_Dialect, "Role"> {
  let mnemonic = "role";
  let summary = "The warp groups that run one role, and their register budget";
  let description = [{
    All groups of a role run the same code, each on the piece of every tile
    that the layouts give it. The compiler chooses `registers` if it is absent.

    ```mlir
    #aref.role<groups = 2, registers = 240>
    ```
  }];
  let parameters = (ins "unsigned":$groups,
                        OptionalParameter<"std::optional<unsigned>">:$registers);
  let assemblyFormat = "`<` struct(params) `>`";
  let genVerifyDecl = 1;
}

def Aref_PlaceAttr : AttrDef<Aref_Dialect, "Place"> {
  let mnemonic = "place";
  let summary = "Where and when an op runs";
  let description = [{
    - `role` indexes the kernel's `aref.roles`. Ops without one (scalars,
      control flow) are repeated in every role that needs them.
    - `stage` and `order`: at step `t` of its loop, the op works on iteration
      `t - stage`, and the ops of a step run by increasing `order`. Orders
      compare across roles.
    - `turn` names a critical section, which reaches from the first to the last
      op of a role that carries this number. Warp groups pass through it one at
      a time, in rotation. That is how ping-pong is written.
    - `depth`, on a load, is the number of slots in its ring.

    ```mlir
    {aref.place = #aref.place<role = 1, stage = 1, order = 2, turn = 0>}
    ```
  }];
  let parameters = (ins OptionalParameter<"std::optional<unsigned>">:$role,
                        OptionalParameter<"std::optional<unsigned>">:$stage,
                        OptionalParameter<"std::optional<unsigned>">:$order,
                        OptionalParameter<"std::optional<unsigned>">:$turn,
                        OptionalParameter<"std::optional<unsigned>">:$depth);
  let assemblyFormat = "`<` struct(params) `>`";
  let genVerifyDecl = 1;
}

def Aref_RingType : TypeDef<Aref_Dialect, "Ring"> {
  let mnemonic = "ring";
  let summary = "ring";
  let description = [{
    The parameters are the types that each slot holds. With none, the ring only
    orders its roles.
  }];
  let parameters = (ins OptionalArrayRefParameter<"::mlir::Type">:$payload);
  let assemblyFormat = "(`<` $payload^ `>`)?";
}

def Aref_BorrowType : TypeDef<Aref_Dialect, "Borrow"> {
  let mnemonic = "borrow";
  let summary = "borrow";
  let description = "The claim on one slot, from `aref.get` to `aref.consumed`.";
}

def Aref_TurnsType : TypeDef<Aref_Dialect, "Turns"> {
  let mnemonic = "turns";
  let summary = "rotation of turns";
  let description = "A rotation among warp groups; see `aref.turns`.";
}

#endif // RADDLE_DIALECT_AREF_IR_AREFDIALECT_TD
