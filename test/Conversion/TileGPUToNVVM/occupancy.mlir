// RUN: raddle-opt %examples/softmax.mlir -raddle-to-nvvm | FileCheck %s

// With no dot and one role, the assembler is free to fit several blocks on a processor.
// CHECK: llvm.func @raddle_softmax
// CHECK-NOT: nvvm.minctasm
// CHECK-SAME: nvvm.reqntid
