// RUN: raddle-opt %s -split-input-file -verify-diagnostics -raddle-to-tilegpu | FileCheck %s

!in = memref<?x?xf16>
!out = memref<?x?xf32>

// A transpose of a fetched operand is a flag, and a dot's result is the next one's A as it lies.
// CHECK-LABEL: @two_dots
// CHECK: tilegpu.mma %{{[0-9]+}}, %{{[0-9]+}} transposed
// CHECK-SAME: tensor<128x176xf32, #tilegpu.registers<2, [reg 2:1, lane 4:1, lane 8:0, reg 2:0, reg 22:1, warp 8:0]>>
// CHECK: %[[P:.*]] = arith.truncf
// CHECK: tilegpu.mma %[[P]],
// CHECK: tilegpu.buffered_store engine
func.func @two_dots(%q: !in, %k: !in, %o: !out, %n: index) {
  tile.grid (%m) in (%n) step [128] {
    %c0 = arith.constant 0 : index
    %z1 = arith.constant dense<0.0> : tensor<128x176xf32>
    %z2 = arith.constant dense<0.0> : tensor<128x64xf32>
    %x = tile.load %q[%m, %c0] : !in -> tensor<128x64xf16>
    %y = tile.load %k[%c0, %c0] : !in -> tensor<176x64xf16>
    %yt = tile.transpose %y [1, 0] : tensor<176x64xf16> -> tensor<64x176xf16>
    %s = tile.dot %x, %yt, %z1 : tensor<128x64xf16>, tensor<64x176xf16> -> tensor<128x176xf32>
    %p = arith.truncf %s : tensor<128x176xf32> to tensor<128x176xf16>
    %d = tile.dot %p, %y, %z2 : tensor<128x176xf16>, tensor<176x64xf16> -> tensor<128x64xf32>
    tile.store %d, %o[%m, %c0] : tensor<128x64xf32> -> !out
  }
  return
}

// -----

// A reduction across warps is three steps that a schedule can see.
// CHECK-LABEL: @column_sums
// CHECK: tile.load {{.*}}tilegpu.vector = 4
// CHECK: tilegpu.partial_reduce sum {{.*}} -> tensor<4x128xf32,
// CHECK-NEXT: tilegpu.stage
// CHECK-NEXT: tilegpu.read
// CHECK-NEXT: tile.reduce sum
func.func @column_sums(%a: memref<?x?xf32>, %b: memref<?xf32>, %n: index) {
  tile.grid (%j) in (%n) step [128] {
    %c0 = arith.constant 0 : index
    %x = tile.load %a[%c0, %j] : memref<?x?xf32> -> tensor<16x128xf32>
    %sum = tile.reduce sum %x along 0 : tensor<16x128xf32> -> tensor<128xf32>
    tile.store %sum, %b[%j] : tensor<128xf32> -> memref<?xf32>
  }
  return
}

// -----

!in = memref<?x?xf16>
!h = tensor<64x64xf16>
!t = tensor<64x64xf32>

// CHECK-LABEL: @fallbacks
// CHECK-COUNT-2: tilegpu.fetch threads
// CHECK: tilegpu.buffered_store threads
func.func @fallbacks(%a: !in, %c: memref<?x?xf32>, %n: index, %pad: f16) {
  tile.grid (%m) in (%n) step [64] {
    %zero = arith.constant dense<0.0> : !t
    // expected-remark @below {{the offset on the axis of unit stride may not be a multiple of 8}}
    %x = tile.load %a[%m, %n] : !in -> !h
    // expected-remark @below {{the padding value is not zero}}
    %y = tile.load %a[%m, %m] pad %pad : !in -> !h
    %d = tile.dot %x, %y, %zero : !h, !h -> !t
    // expected-remark @below {{an offset may be negative}}
    tile.store %d, %c[%n, %m] : !t -> memref<?x?xf32>
  }
  return
}
