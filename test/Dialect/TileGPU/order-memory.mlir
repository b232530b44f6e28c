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

// A store meets itself in a later trip only if the step is less than its tile.
// CHECK-LABEL: @stores_in_loops
// CHECK-NOT: tilegpu.sync
// CHECK: tile.store %{{.*}}, %arg0
// CHECK: tilegpu.sync role
// CHECK-NEXT: tile.store %{{.*}}, %arg1
func.func @stores_in_loops(%a: !a, %b: !a, %n: index) {
  %c64 = arith.constant 64 : index
  %c128 = arith.constant 128 : index
  %x = arith.constant dense<1.0> : !t
  tile.grid (%i) in (%c64) step [64] {
    scf.for %j = %i to %n step %c128 {
      tile.store %x, %a[%j] : !t -> !a
    }
    scf.for %j = %i to %n step %c64 {
      tile.store %x, %b[%j] : !t -> !a
    }
  }
  return
}

// One barrier serves all the reads after a store, also those in a loop that stores nothing.
// CHECK-LABEL: @reads_after_one_barrier
// CHECK: tile.store %{{.*}}, %arg0
// CHECK-NEXT: tilegpu.sync role
// CHECK-NOT: tilegpu.sync
// CHECK: return
func.func @reads_after_one_barrier(%a: !a, %b: !a, %n: index) {
  %c128 = arith.constant 128 : index
  %x = arith.constant dense<1.0> : !t
  tile.grid (%i) in (%c128) step [128] {
    tile.store %x, %a[%i] : !t -> !a
    %y = tile.load %a[%n] : !a -> !t
    scf.for %j = %i to %n step %c128 {
      %z = tile.load %a[%j] : !a -> !t
      %sum = arith.addf %y, %z : !t
      tile.store %sum, %b[%j] : !t -> !a
    }
  }
  return
}

// A barrier before a loop does not serve a read that follows the store of an earlier trip.
// CHECK-LABEL: @store_of_an_earlier_trip
// CHECK: tilegpu.sync role
// CHECK: scf.for
// CHECK: tilegpu.sync role
// CHECK-NEXT: tile.load %arg0
// CHECK: tilegpu.sync role
// CHECK-NEXT: tile.store
func.func @store_of_an_earlier_trip(%a: !a, %n: index) {
  %c128 = arith.constant 128 : index
  %x = arith.constant dense<1.0> : !t
  tile.grid (%i) in (%c128) step [128] {
    tile.store %x, %a[%i] : !t -> !a
    %y = tile.load %a[%n] : !a -> !t
    scf.for %j = %i to %n step %c128 {
      %z = tile.load %a[%i] : !a -> !t
      %sum = arith.addf %y, %z : !t
      tile.store %sum, %a[%j] : !t -> !a
    }
  }
  return
}
