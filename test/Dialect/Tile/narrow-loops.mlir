// RUN: raddle-opt %s -tile-narrow-loops | FileCheck %s

// CHECK-LABEL: @loops
func.func @loops(%aligned: memref<?xf32>, %any: memref<?xf32, #tile.unaligned>, %n: index) {
  %c0 = arith.constant 0 : index
  %c64 = arith.constant 64 : index
  %huge = arith.constant 1073741824 : index
  %small = memref.dim %aligned, %c0 : memref<?xf32>
  %large = memref.dim %any, %c0 : memref<?xf32, #tile.unaligned>

  // CHECK: scf.for {{.*}} : i32 {
  scf.for %i = %c0 to %small step %c64 {}
  // Neither an unaligned array nor a parameter has a bound, and a large step could overflow.
  // CHECK-COUNT-3: scf.for {{[^:]*}} {
  scf.for %i = %c0 to %large step %c64 {}
  scf.for %i = %c0 to %n step %c64 {}
  scf.for %i = %c0 to %small step %huge {}
  return
}
