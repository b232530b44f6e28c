// The passes of the aref dialect.

include "mlir/Pass/PassBase.td"

class ArefPass<string name> : Pass<"aref-" # name, "::mlir::func::FuncOp"> {
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::scf::SCFDialect",
                           "::raddle::aref::ArefDialect", "::raddle::tilegpu::TileGPUDialect"];
}

def ArefSolvePass : ArefPass<"solve"> {
  let summary = "Schedule each loop that has a dot, by the solver";
  let description = [{
    Each loop becomes a problem of `lib/Scheduling`, the hottest first, and its
    solution becomes places and turns on the ops, and `aref.slots` on those that
    fill rings. Where memory is short, stores pass through the slot of a tile
    that is no longer needed. A kernel that has places of its own is left alone.
  }];
}

def ArefSchedulePass : ArefPass<"schedule"> {
  let summary = "Give every op a role, a stage and an order";
  let description = [{
    Keeps the places that the program has, and fills in the rest. With none,
    that is the producer/consumer partition: one role fetches, the other
    computes, and a dot that only feeds the next iteration's is waited for one
    stage later. A tile that passes between roles goes through shared memory.
    The pass also divides the registers among the roles.
  }];
}

def ArefCheckSchedulePass : ArefPass<"check-schedule"> {
  let summary = "Reject a schedule that would change the result or could hang";
  let description = [{
    Checks a complete schedule, whoever made it: every dependence runs forward
    in time, registers and written arrays stay in one role, turns can rotate,
    and the register budgets can be met. It changes nothing.
  }];
}

def ArefSpecializePass : ArefPass<"specialize"> {
  let summary = "Separate the roles, and put each shared tile in a ring";
  let description = [{
    Each role gets a copy of the loops, conditions and scalars that its own ops
    need. Tiles that are first needed together share a ring. A ring is at least
    as deep as it takes for all roles to run in the schedule's order, which is
    why they cannot deadlock.
  }];
}

def ArefSizeRingsPass : ArefPass<"size-rings"> {
  let summary = "Spend the spare shared memory on the elastic rings";
  let description = [{
    The rings of inner loops grow first, evenly, and what no ring takes goes to
    the buffers of stores. If the least depths do not fit, the error says by
    how much.
  }];
}

def ArefVerifyProtocolPass : ArefPass<"verify-protocol"> {
  let summary = "Prove that the roles cannot deadlock or reuse a slot early";
  let description = [{
    The proof holds for all trip counts and conditions, and uses nothing of the
    scheduler's. What is not proved is an error at the op at fault. In a kernel
    marked `aref.expanded` each role is only checked alone, with a remark. The
    pass changes nothing.
  }];
}

def ArefPipelinePass : ArefPass<"pipeline"> {
  let summary = "Put the ops of each role in the order of the schedule";
  let description = [{
    A loop with several stages becomes a prologue, a steady loop and a drain. A
    run too short to reach the steady loop has a drain of its own, so no op is
    ever predicated or run speculatively. A kernel with such a loop is marked
    `aref.expanded`.
  }];
}

def ArefSynchronizePass : ArefPass<"synchronize"> {
  let summary = "On a target with one role, give rings their memory, barriers and waits";
  let description = [{
    Rings that are never in use together share memory. The pass then follows each
    slot through the expanded loops, and adds the `tilegpu.land` and
    `tilegpu.sync` that are missing between its filling and its reading, and
    between its reading and the next filling of that memory. In a loop with
    turns the second group runs one barrier behind the first, so each of those
    takes two. On other targets the pass does nothing.
  }];
}

def ArefVerifyBarriersPass : ArefPass<"verify-barriers"> {
  let summary = "On a target with one role, prove that barriers and waits guard every slot";
  let description = [{
    For all trip counts and conditions: no slot is read before every warp's part
    of it has landed, no memory is filled while a warp may still read it, and the
    groups pass equally many barriers. A barrier that only one group takes puts
    that group behind, which the proof allows for. The pass uses nothing of
    `-aref-synchronize`'s, and changes nothing.
  }];
}

def ArefLowerPass : ArefPass<"lower"> {
  let summary = "Turn rings and turns into buffers and barriers";
  let description = [{
    Each slot has a *full* and an *empty* barrier. Each role carries a slot and
    a phase for its end of a ring, through all its loops. One thread
    drives the copy engine.
  }];
}
