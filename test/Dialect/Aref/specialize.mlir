// RUN: raddle-opt %examples/dual_matmul.mlir -raddle-to-tilegpu -aref-schedule -aref-specialize \
// RUN:   | FileCheck %s
// RUN: raddle-opt %examples/attention_pingpong.mlir -raddle-to-tilegpu -aref-schedule \
// RUN:   -aref-specialize | FileCheck %s --check-prefix TURNS

// The operands of dots that start together share a ring, which is held into the next iteration.
// CHECK: aref.create from 0 to [1] depth 2 elastic multicast
// CHECK-NEXT: aref.parallel
// CHECK-NOT: tensor
// CHECK: aref.put
// CHECK-COUNT-3: tilegpu.fetch
// CHECK-NOT: tensor
// CHECK: }, {
// CHECK-NOT: tilegpu.fetch
// CHECK: aref.get
// CHECK-COUNT-2: tilegpu.wait
// CHECK-NEXT: aref.consumed {{.*}}<stage = 1,

// Keys and values are first needed in different stages, so each has a ring.
// TURNS-COUNT-2: aref.create from 0 to [1] depth 2 multicast
// TURNS-NEXT: aref.turns among [1]
// TURNS: aref.take_turn {{.*}}<stage = 0,
// TURNS-NEXT: aref.pass_turn {{.*}}<stage = 0,
