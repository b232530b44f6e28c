// RUN: raddle-opt %s -split-input-file -verify-diagnostics -raddle-to-aref | FileCheck %s

!in = memref<?x?xf16>
!tile = tensor<64x64xf16>
!acc = tensor<64x64xf32>

// CHECK-LABEL: @views
// CHECK-COUNT-2: tilegpu.fetch engine
// CHECK: tilegpu.fetch threads
func.func @views(%a: !in, %ends: memref<?xi32>, %c: memref<?x?xf32>, %n: index) {
  tile.grid (%m) in (%n) step [64] {
    %c0 = arith.constant 0 : index
    %t = tile.load %ends[%m] : memref<?xi32> -> tensor<i32>
    %s = tile.item %t : tensor<i32>
    %end = arith.index_cast %s : i32 to index
    %rows = tile.view %a along 0 [%m to %end] : !in -> !in
    %known = tile.view %a along 1 [%c0 to %n] : !in -> !in
    %columns = tile.view %a along 1 [%c0 to %end] : !in -> !in
    %x = tile.load %rows[%c0, %c0] : !in -> !tile
    %y = tile.load %known[%c0, %c0] : !in -> !tile
    // expected-remark @below {{sliced on its axis of unit stride, by bounds that are not known}}
    %z = tile.load %columns[%c0, %c0] : !in -> !tile
    %zero = arith.constant dense<0.0> : !acc
    %d = tile.dot %x, %y, %zero : !tile, !tile -> !acc
    %e = tile.dot %x, %z, %d : !tile, !tile -> !acc
    tile.store %e, %c[%m, %c0] : !acc -> memref<?x?xf32>
  }
  return
}

// -----

!in = memref<?x?xf16>
!tile = tensor<64x64xf16>
!acc = tensor<64x64xf32>
!indices = tensor<64x64xindex>

// A gather of whole rows is fetched, and the loading role reads the row numbers itself.
// CHECK-LABEL: @rows
// CHECK: aref.parallel
// CHECK: tile.load %arg1
// CHECK: tilegpu.fetch threads {{.*}} rows [0]
// CHECK: }, {
// CHECK-NOT: tile.load
func.func @rows(%a: !in, %ids: memref<?xi32>, %c: memref<?x?xf32>, %n: index) {
  tile.grid (%m) in (%n) step [64] {
    %c0 = arith.constant 0 : index
    %t = tile.load %ids[%m] : memref<?xi32> -> tensor<64xi32>
    %r = arith.index_cast %t : tensor<64xi32> to tensor<64xindex>
    %i = tile.broadcast %r along [1] : tensor<64xindex> -> !indices
    %count = tile.iota : tensor<64xindex>
    %j = tile.broadcast %count along [0] : tensor<64xindex> -> !indices
    %x = tile.gather %a[%i, %j] : !in, !indices, !indices -> !tile
    %zero = arith.constant dense<0.0> : !acc
    %d = tile.dot %x, %x, %zero : !tile, !tile -> !acc
    tile.store %d, %c[%m, %c0] : !acc -> memref<?x?xf32>
  }
  return
}

// -----

!tile = tensor<64x64xf16>
!acc = tensor<64x64xf32>

// An atomic whose result is used orders all written arrays, and what follows from it has one role.
// CHECK-LABEL: @ticket
// CHECK: tile.store
// CHECK: tilegpu.sync role
// CHECK-NEXT: tile.atomic_add
// CHECK: tilegpu.fetch engine
// CHECK: tilegpu.sync role
// CHECK-NEXT: tilegpu.buffered_store
func.func @ticket(%a: memref<?x?xf16>, %next: memref<?xi32>, %c: memref<?x?xf32>,
                  %seen: memref<?xi32>, %n: index)
    attributes {tilegpu.mapping = #tilegpu.mapping<solve = false>} {
  tile.grid (%m) in (%n) step [1] {
    %c0 = arith.constant 0 : index
    %one = arith.constant dense<1> : tensor<i32>
    tile.store %one, %seen[%m] : tensor<i32> -> memref<?xi32>
    %old = tile.atomic_add %one, %next[%c0] : tensor<i32> -> memref<?xi32>, index
    %s = tile.item %old : tensor<i32>
    %row = arith.index_cast %s : i32 to index
    // expected-remark @below {{this load has no role of its own}}
    %x = tile.load %a[%row, %c0] : memref<?x?xf16> -> !tile
    %zero = arith.constant dense<0.0> : !acc
    %d = tile.dot %x, %x, %zero : !tile, !tile -> !acc
    tile.store %d, %c[%m, %c0] : !acc -> memref<?x?xf32>
  }
  return
}

// -----

// Halves of an accumulator are other names for its registers, but a rotation needs shared memory.
// CHECK-LABEL: @slices
// CHECK: tilegpu.wait
// CHECK-COUNT-2: tile.remap
// CHECK: tilegpu.pick
func.func @slices(%a: memref<?x?xf16>, %c: memref<?x?xf32>, %n: index) {
  tile.grid (%m) in (%n) step [64] {
    %c0 = arith.constant 0 : index
    %x = tile.load %a[%m, %c0] : memref<?x?xf16> -> tensor<64x64xf16>
    %zero = arith.constant dense<0.0> : tensor<64x64xf32>
    %d = tile.dot %x, %x, %zero : tensor<64x64xf16>, tensor<64x64xf16> -> tensor<64x64xf32>
    %gate = tile.slice %d start [0, 0] step [1, 1] : tensor<64x64xf32> -> tensor<64x32xf32>
    %up = tile.slice %d start [0, 32] step [1, 1] : tensor<64x64xf32> -> tensor<64x32xf32>
    %y = arith.mulf %gate, %up : tensor<64x32xf32>
    %z = tile.remap %y by affine_map<(i, j) -> (i, (j + 1) mod 32)>
        : tensor<64x32xf32> -> tensor<64x32xf32>
    tile.store %z, %c[%m, %c0] : tensor<64x32xf32> -> memref<?x?xf32>
  }
  return
}
