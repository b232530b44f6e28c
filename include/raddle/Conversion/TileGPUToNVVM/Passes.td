// The pass that lowers a kernel for NVIDIA's chips.

include "mlir/Pass/PassBase.td"

def ConvertTileGPUToNVVMPass : Pass<"convert-tilegpu-to-nvvm", "::mlir::ModuleOp"> {
  let summary = "Lower kernels to the LLVM and NVVM dialects";
  let description = [{
    Each kernel must have its rings lowered and its memory allocated. Tiles
    become each thread's registers, and roles the branches of one `if`. An
    array becomes its address, extents and strides, and the tensor maps follow
    the other parameters.

    Instructions for which the NVVM dialect has no fit op are inline assembly:
    `wgmma`, the `mbarrier` family, TMA and masked accesses.
  }];
}
