// RUN: raddle-opt %s | raddle-opt | FileCheck %s
// RUN: raddle-opt %s --mlir-print-op-generic | raddle-opt | FileCheck %s

// CHECK-LABEL: @schedule
// CHECK-SAME: aref.roles = [#aref.role<groups = 1>, #aref.role<groups = 2, registers = 240>]
func.func @schedule()
    attributes {aref.roles = [#aref.role<groups = 1>, #aref.role<registers = 240, groups = 2>]} {
  // CHECK: #aref.place<role = 1, stage = 0, order = 2, turn = 0, depth = 3>
  tile.iota {aref.place = #aref.place<role = 1, stage = 0, order = 2, turn = 0, depth = 3>}
      : tensor<4xi32>
  // CHECK: #aref.place<role = 0>
  tile.iota {aref.place = #aref.place<role = 0>} : tensor<4xi32>
  return
}

!ring = !aref.ring<tensor<4xf32>, i32>

// CHECK-LABEL: @rings
func.func @rings(%x: tensor<4xf32>, %n: i32) {
  // CHECK: aref.create from 0 to [0, 1] depth 4 elastic multicast : !aref.ring<tensor<4xf32>, i32>
  %ring = aref.create from 0 to [0, 1] depth 4 multicast elastic : !ring
  // CHECK: aref.create from 1 to [0] depth 1 : !aref.ring{{$}}
  %signal = aref.create from 1 to [0] depth 1 : !aref.ring
  // CHECK: aref.parallel [#aref.role<groups = 1>, #aref.role<groups = 2>] {
  aref.parallel [#aref.role<groups = 1>, #aref.role<groups = 2>] {
    // CHECK: aref.put %0 : !aref.ring<tensor<4xf32>, i32> {
    // CHECK-NEXT: aref.yield %arg0, %arg1 : tensor<4xf32>, i32
    aref.put %ring : !ring {
      aref.yield %x, %n : tensor<4xf32>, i32
    }
    // CHECK: = aref.get %1 : !aref.ring{{$}}
    %borrow = aref.get %signal : !aref.ring
  // CHECK: }, {
  }, {
    // CHECK: %[[BORROW:.*]], %{{.*}}:2 = aref.get %0 : !aref.ring<tensor<4xf32>, i32>
    %borrow, %y, %m = aref.get %ring : !ring
    // CHECK: aref.consumed %0, %[[BORROW]] : !aref.ring<tensor<4xf32>, i32>
    aref.consumed %ring, %borrow : !ring
    // CHECK: aref.put %1 : !aref.ring {
    aref.put %signal : !aref.ring {}
  }
  return
}

// CHECK-LABEL: @turns
func.func @turns() {
  // CHECK: aref.turns among [0]
  %turns = aref.turns among [0]
  aref.parallel [#aref.role<groups = 2>] {
    // CHECK: aref.take_turn %0
    aref.take_turn %turns
    // CHECK: aref.pass_turn %0
    aref.pass_turn %turns
  }
  return
}
