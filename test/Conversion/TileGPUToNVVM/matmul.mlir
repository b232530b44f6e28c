// RUN: raddle-opt %examples/matmul.mlir -raddle-to-nvvm | FileCheck %s

// CHECK: llvm.func @raddle_matmul
// CHECK-SAME: llvm.byval = !llvm.array<128 x i8>, nvvm.grid_constant
// CHECK-SAME: nvvm.minctasm = 1 : i32, nvvm.reqntid = array<i32: 384>
// CHECK: nvvm.setmaxregister decrease 40
// CHECK: nvvm.setmaxregister increase 232

// A zero accumulator is overwritten and not added to, and a row-major B is read transposed.
// CHECK: wgmma.mma_async.sync.aligned.m64n256k16.f32.bf16.bf16 {{.*}}, 0, 1, 1, 0, 1;

// The loop's wait only frees a slot, so the accumulators do not pass through it.
// CHECK: "wgmma.wait_group.sync.aligned 1;", "~{memory}"
// CHECK: "wgmma.wait_group.sync.aligned 0;\0A\09mov.b32 $0, $128;
