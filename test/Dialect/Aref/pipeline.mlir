// RUN: raddle-opt %s -aref-pipeline | FileCheck %s

// Three stages: runs of 0 and 1 iterations have drains of their own, and longer runs share one.
// CHECK: scf.if
// CHECK-NEXT: %[[A0:.*]] = math.absi
// CHECK: scf.if
// CHECK-NEXT: %[[A1:.*]] = math.absi
// CHECK: scf.for %[[I:.*]] = {{.*}} iter_args(%[[OLD:.*]] = %[[A0]], %[[NEW:.*]] = %[[A1]])
// CHECK-NEXT: math.ctpop %[[OLD]]
// CHECK-NEXT: %[[NEXT:.*]] = math.absi %[[I]]
// CHECK-NEXT: scf.yield %[[NEW]], %[[NEXT]]
// CHECK-NEXT: }
// CHECK-NEXT: math.ctpop %{{.*}}#0
// CHECK-NEXT: math.ctpop %{{.*}}#1
// CHECK-NEXT: } else {
// CHECK-NEXT: math.ctpop %[[A0]]
// CHECK-NOT: math.
func.func @three_stages(%from: i32, %to: i32, %step: i32) {
  aref.parallel [#aref.role<groups = 1>] {
    scf.for %i = %from to %to step %step : i32 {
      %a = math.absi %i {aref.place = #aref.place<stage = 0, order = 1>} : i32
      %b = math.ctpop %a {aref.place = #aref.place<stage = 2, order = 0>} : i32
    }
  }
  return
}
