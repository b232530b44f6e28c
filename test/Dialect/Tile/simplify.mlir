// RUN: raddle-opt %s -split-input-file -tile-simplify | FileCheck %s

!t = tensor<64x64xf32>
!h = tensor<64x64xf16>

// CHECK-LABEL: @addition_folds_into_dot
// CHECK: %[[D:.*]] = tile.dot %arg0, %arg0, %arg1
// CHECK-NEXT: return %[[D]]
func.func @addition_folds_into_dot(%x: !h, %acc: !t) -> !t {
  %zero = arith.constant dense<0.0> : !t
  %d = tile.dot %x, %x, %zero : !h, !h -> !t
  %sum = arith.addf %acc, %d : !t
  return %sum : !t
}

// CHECK-LABEL: @product_with_another_use_stays
// CHECK: arith.addf
func.func @product_with_another_use_stays(%x: !h, %acc: !t) -> (!t, !t) {
  %zero = arith.constant dense<0.0> : !t
  %d = tile.dot %x, %x, %zero : !h, !h -> !t
  %sum = arith.addf %acc, %d : !t
  return %sum, %d : !t, !t
}

// CHECK-LABEL: @loaded_tile_is_widened_before_it_is_transposed
// CHECK: %[[X:.*]] = tile.load
// CHECK-NEXT: %[[W:.*]] = arith.extsi %[[X]] : tensor<32x64xi8> to tensor<32x64xi16>
// CHECK-NEXT: %[[T:.*]] = tile.transpose %[[W]] [1, 0]
// CHECK-NEXT: return %[[T]]
func.func @loaded_tile_is_widened_before_it_is_transposed(%a: memref<?x?xi8>, %i: index)
    -> tensor<64x32xi16> {
  %x = tile.load %a[%i, %i] : memref<?x?xi8> -> tensor<32x64xi8>
  %t = tile.transpose %x [1, 0] : tensor<32x64xi8> -> tensor<64x32xi8>
  %w = arith.extsi %t : tensor<64x32xi8> to tensor<64x32xi16>
  return %w : tensor<64x32xi16>
}

// CHECK-LABEL: @only_a_transposition_with_one_use_moves
// CHECK: tile.load
// CHECK-NEXT: arith.extf
// CHECK-NEXT: tile.transpose
// CHECK: tile.load
// CHECK-NEXT: tile.transpose
// CHECK-NEXT: arith.extf
func.func @only_a_transposition_with_one_use_moves(%a: memref<?x?xf16>, %i: index, %j: index)
    -> (!t, !t, !h) {
  %x = tile.load %a[%i, %i] : memref<?x?xf16> -> !h
  %xt = tile.transpose %x [1, 0] : !h -> !h
  %xw = arith.extf %xt : !h to !t
  %y = tile.load %a[%j, %j] : memref<?x?xf16> -> !h
  %yt = tile.transpose %y [1, 0] : !h -> !h
  %yw = arith.extf %yt : !h to !t
  return %xw, %yw, %yt : !t, !t, !h
}

// CHECK-LABEL: @narrow_sum_is_widened
// CHECK: arith.extf
// CHECK: tile.reduce sum {{.*}} -> tensor<64xf32>
// CHECK: arith.truncf
func.func @narrow_sum_is_widened(%x: !h) -> tensor<64xf16> {
  %sum = tile.reduce sum %x along 1 : !h -> tensor<64xf16>
  return %sum : tensor<64xf16>
}

// CHECK-LABEL: @only_what_may_contract_is_fused
// CHECK: math.fma
// CHECK: arith.mulf
// CHECK: arith.addf
func.func @only_what_may_contract_is_fused(%x: !t, %y: !t, %z: !t) -> (!t, !t) {
  %scaled = arith.mulf %x, %y fastmath<contract> : !t
  %fused = arith.subf %scaled, %z fastmath<contract> : !t
  %product = arith.mulf %fused, %y : !t
  %sum = arith.addf %product, %z : !t
  return %fused, %sum : !t, !t
}

// -----

// CHECK-LABEL: @only_a_clamp_that_can_act_stays
// CHECK: %[[I:.*]] = tile.iota
// CHECK: %[[LOW:.*]] = arith.minui %[[I]]
// CHECK-NEXT: return %[[I]], %[[LOW]]
func.func @only_a_clamp_that_can_act_stays() -> (tensor<8xi32>, tensor<8xi32>) {
  %seven = arith.constant dense<7> : tensor<8xi32>
  %six = arith.constant dense<6> : tensor<8xi32>
  %i = tile.iota : tensor<8xi32>
  %all = arith.minui %i, %seven : tensor<8xi32>
  %low = arith.minui %i, %six : tensor<8xi32>
  return %all, %low : tensor<8xi32>, tensor<8xi32>
}
