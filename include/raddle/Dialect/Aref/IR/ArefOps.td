// The ops of the aref dialect.

#ifndef RADDLE_DIALECT_AREF_IR_AREFOPS_TD
#define RADDLE_DIALECT_AREF_IR_AREFOPS_TD

include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"
include "raddle/Dialect/Aref/IR/ArefDialect.td"

class Aref_Op<string mnemonic, list<Trait> traits = []> : Op<Aref_Dialect, mnemonic, traits>;

def Aref_ParallelOp : Aref_Op<"parallel", [SingleBlock, NoTerminator, RecursiveMemoryEffects]> {
  let summary = "Runs the roles of a kernel at the same time";
  let description = [{
    There is one region for each role. The op ends when all of them have.

    ```mlir
    aref.parallel [#aref.role<groups = 1, registers = 24>,
                   #aref.role<groups = 2, registers = 240>] {
      // role 0
    }, {
      // role 1
    }
    ```
  }];
  let arguments = (ins TypedArrayAttrBase<Aref_RoleAttr, "list of roles">:$roles);
  let regions = (region VariadicRegion<SizedRegion<1>>:$bodies);
  let assemblyFormat = "$roles attr-dict-with-keyword $bodies";
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    RoleAttr getRole(unsigned index) { return ::mlir::cast<RoleAttr>(getRoles()[index]); }
    /// The warp groups of the roles before `index`.
    int64_t getGroupsBefore(unsigned index);
    int64_t getTotalGroups() { return getGroupsBefore(getRoles().size()); }
  }];
}

def Aref_CreateOp : Aref_Op<"create"> {
  let summary = "A ring of slots from one role to one or more";
  let description = [{
    Every consumer gets every slot. A `multicast` ring has a producer and
    consumers in each block of the cluster: a slot is empty once all of them
    have consumed it, and the producers share the work of filling it.

    `depth` is the number of slots. If the ring is `elastic` that is only the
    least that the schedule needs, and `-aref-size-rings` may raise it. Where
    rings share memory, `-aref-synchronize` says `at` which offset each lies.

    ```mlir
    %ring = aref.create from 0 to [1] depth 4 multicast : !aref.ring<!a, !b>
    ```
  }];
  let arguments = (ins I64Attr:$producer, DenseI64ArrayAttr:$consumers,
                       ConfinedAttr<I64Attr, [IntMinValue<1>, IntMaxValue<1024>]>:$depth,
                       UnitAttr:$elastic, UnitAttr:$multicast,
                       OptionalAttr<ConfinedAttr<I64Attr, [IntNonNegative, IntMaxValue<1048576>]>>:$offset);
  let results = (outs Res<Aref_RingType, "", [MemAlloc]>:$ring);
  let assemblyFormat = [{
    `from` $producer `to` $consumers `depth` $depth
    oilist(`elastic` $elastic | `multicast` $multicast | `at` $offset)
    attr-dict `:` qualified(type($ring))
  }];
  let hasVerifier = 1;
}

def Aref_PutOp : Aref_Op<"put", [SingleBlockImplicitTerminator<"YieldOp">]> {
  let summary = "Waits for an empty slot and fills it";
  let description = [{
    The body runs once the slot is empty, and yields the slot's contents.

    ```mlir
    aref.put %ring : !aref.ring<!a> {
      %x = tilegpu.fetch engine %a[%m, %k] : memref<?x?xbf16> -> !a
      aref.yield %x : !a
    }
    ```
  }];
  let arguments = (ins Aref_RingType:$ring);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$ring attr-dict `:` qualified(type($ring)) $region";
  let hasRegionVerifier = 1;
}

def Aref_ReserveOp : Aref_Op<"reserve", [
    RangedTypesMatchWith<"the places are the ring's payload", "ring", "places",
                         "::mlir::cast<RingType>($_self).getPayload()">]> {
  let summary = "Waits for the empty slot that the ring's next put fills";
  let description = [{
    The role can then build a tile in that slot over many steps, such as those
    of an inner loop. The put follows before the next reserve, and does not wait
    again.

    ```mlir
    %place = aref.reserve %ring : !aref.ring<!d>
    ```
  }];
  let arguments = (ins Aref_RingType:$ring);
  let results = (outs Variadic<AnyType>:$places);
  let assemblyFormat = "$ring attr-dict `:` qualified(type($ring))";
  let hasVerifier = 1;
}

def Aref_YieldOp : Aref_Op<"yield", [Pure, Terminator, HasParent<"PutOp">]> {
  let summary = "Gives the contents of the slot that `aref.put` fills";
  let arguments = (ins Variadic<AnyType>:$values);
  let builders = [OpBuilder<(ins), [{ build($_builder, $_state, ::mlir::ValueRange()); }]>];
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
}

def Aref_GetOp : Aref_Op<"get", [
    RangedTypesMatchWith<"the values are the ring's payload", "ring", "values",
                         "::mlir::cast<RingType>($_self).getPayload()">]> {
  let summary = "Waits for the next full slot and borrows it";
  let description = [{
    The values may be used until the borrow is consumed, which may be in a
    later iteration.

    ```mlir
    %borrow, %x, %y = aref.get %ring : !aref.ring<!a, !b>
    ```
  }];
  let arguments = (ins Aref_RingType:$ring);
  let results = (outs Aref_BorrowType:$borrow, Variadic<AnyType>:$values);
  let assemblyFormat = "$ring attr-dict `:` qualified(type($ring))";
  let hasVerifier = 1;
}

def Aref_ConsumedOp : Aref_Op<"consumed"> {
  let summary = "Gives a borrowed slot back";
  let description = [{
    It must follow the wait of every `tilegpu.mma` that reads the slot. It takes
    effect when the role's earlier `tilegpu.tensor_dot`s have ended.

    ```mlir
    aref.consumed %ring, %borrow : !aref.ring<!a, !b>
    ```
  }];
  let arguments = (ins Aref_RingType:$ring, Aref_BorrowType:$borrow);
  let assemblyFormat = "$ring `,` $borrow attr-dict `:` qualified(type($ring))";
  let hasVerifier = 1;
}

def Aref_TurnsOp : Aref_Op<"turns"> {
  let summary = "A rotation among the warp groups of some roles";
  let description = [{
    The turn starts with the first group of the first role listed. It visits
    each group of each role in order, and then starts over. This is a cycle of
    rings without payload in which one slot is full, and unlike a ring it can
    order the groups inside one role.

    ```mlir
    %turns = aref.turns among [1]
    ```
  }];
  let arguments = (ins DenseI64ArrayAttr:$roles);
  let results = (outs Res<Aref_TurnsType, "", [MemAlloc]>:$turns);
  let assemblyFormat = "`among` $roles attr-dict";
  let hasVerifier = 1;
}

class Aref_TurnOp<string mnemonic> : Aref_Op<mnemonic> {
  let arguments = (ins Aref_TurnsType:$turns);
  let assemblyFormat = "$turns attr-dict";
  let hasVerifier = 1;
}

def Aref_TakeTurnOp : Aref_TurnOp<"take_turn"> {
  let summary = "Each group waits until the turn is its own";
}

def Aref_PassTurnOp : Aref_TurnOp<"pass_turn"> {
  let summary = "Each group hands the turn to the next";
}

#endif // RADDLE_DIALECT_AREF_IR_AREFOPS_TD
