// RUN: raddle-opt %s -tilegpu-count-waits | FileCheck %s

#acc = #tilegpu.registers<2, [reg 2:1, lane 4:1, lane 8:0, reg 2:0, reg 8:1, warp 4:0]>
!s = !tilegpu.shared<64x64xf16, inner 1, width 64>
!t = tensor<64x64xf32, #acc>
!f = !tilegpu.future<!t>

// Only dots that start on every path count.
// CHECK-LABEL: @paths
// CHECK: tilegpu.wait %{{.*}} pending 1 :
func.func @paths(%x: !s, %acc: !t, %c: i1, %n: index) {
  %f = tilegpu.mma %x, %x, %acc : !s, !s, !t -> !f
  %g = tilegpu.mma %x, %x, %acc : !s, !s, !t -> !f
  scf.if %c {
    %h = tilegpu.mma %x, %x, %acc : !s, !s, !t -> !f
  }
  scf.for %i = %n to %n step %n {
    %h = tilegpu.mma %x, %x, %acc : !s, !s, !t -> !f
  }
  %d = tilegpu.wait %f : !f
  return
}

// The first trip has one dot since the future's, and later trips two.
// CHECK-LABEL: @carried
// CHECK: tilegpu.wait %{{.*}} pending 1 :
func.func @carried(%x: !s, %acc: !t, %n: index) {
  %f = tilegpu.mma %x, %x, %acc : !s, !s, !t -> !f
  scf.for %i = %n to %n step %n iter_args(%previous = %f) -> !f {
    %g = tilegpu.mma %x, %x, %previous : !s, !s, !f -> !f
    %d = tilegpu.wait %previous : !f
    %h = tilegpu.mma %x, %x, %acc : !s, !s, !t -> !f
    scf.yield %g : !f
  }
  return
}

// A wait allows no more dots than an earlier one has left running.
// CHECK-LABEL: @reversed
// CHECK: tilegpu.wait %{{[0-9]+}} :
// CHECK: tilegpu.wait %{{.*}} pending 1 :
func.func @reversed(%x: !s, %acc: !t) {
  %f = tilegpu.mma %x, %x, %acc : !s, !s, !t -> !f
  %g = tilegpu.mma %x, %x, %acc : !s, !s, !t -> !f
  %d = tilegpu.wait %g : !f
  %h = tilegpu.mma %x, %x, %acc : !s, !s, !t -> !f
  %e = tilegpu.wait %f : !f
  return
}
