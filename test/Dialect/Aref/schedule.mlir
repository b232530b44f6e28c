// RUN: raddle-opt %examples/matmul.mlir -raddle-to-tilegpu -aref-schedule -aref-check-schedule \
// RUN:   | FileCheck %s
// RUN: raddle-opt %examples/attention_pingpong.mlir -raddle-to-tilegpu -aref-schedule \
// RUN:   -aref-check-schedule | FileCheck %s --check-prefix GIVEN

// With no places, one role fetches, and the dot is waited for in the next stage.
// CHECK: aref.roles = [#aref.role<groups = 1, registers = 40>, #aref.role<groups = 2, registers = 232>]
// CHECK-COUNT-2: tilegpu.fetch {{.*}}<role = 0, stage = 0,
// CHECK: tilegpu.mma {{.*}}<role = 1, stage = 0,
// CHECK: tilegpu.wait {{.*}}<role = 1, stage = 1,

// Given places are kept, and each wait is in the stage of its dot.
// GIVEN: tilegpu.mma {{.*}}<role = 1, stage = 0, order = {{[0-9]+}}, turn = 0>
// GIVEN: tilegpu.wait {{.*}}<role = 1, stage = 0,
// GIVEN: tilegpu.mma {{.*}}<role = 1, stage = 1, order = {{[0-9]+}}, turn = 0>
// GIVEN: tilegpu.wait {{.*}}<role = 1, stage = 1,
