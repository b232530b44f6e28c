// RUN: raddle-opt %s -raddle-to-aref | FileCheck %s

!a = memref<?xf32>
!t = tensor<128xf32>

// CHECK: tile.load %arg0
// CHECK-NOT: tilegpu.sync
// CHECK: tile.store %{{.*}}, %arg1
// CHECK-NEXT: tilegpu.sync role
// CHECK-NEXT: tile.load %arg1
// CHECK-NOT: tilegpu.sync
// CHECK: tile.store %{{.*}}, %arg2
func.func @store_then_load(%a: !a, %b: !a, %c: !a, %n: index) {
  tile.grid (%i) in (%n) step [128] {
    %x = tile.load %a[%i] : !a -> !t
    tile.store %x, %b[%i] : !t -> !a
    %y = tile.load %b[%i] : !a -> !t
    tile.store %y, %c[%i] : !t -> !a
  }
  return
}
