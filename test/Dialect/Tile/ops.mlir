// RUN: raddle-opt %s | raddle-opt | FileCheck %s
// RUN: raddle-opt %s --mlir-print-op-generic | raddle-opt | FileCheck %s

// CHECK-LABEL: @grid
func.func @grid(%rows: index, %columns: index) {
  // CHECK: tile.grid (%arg2, %arg3) in (%arg0, %arg1) step [128, 176] {
  tile.grid (%m, %n) in (%rows, %columns) step [128, 176] {}
  // CHECK: tile.grid (%arg2) in (%arg0) step [1] attributes {note} {
  tile.grid (%m) in (%rows) step [1] attributes {note} {}
  return
}

// CHECK-LABEL: @accesses
// CHECK-SAME: memref<?x?xf32, #tile.unaligned>
func.func @accesses(%a: memref<?x?xf32, #tile.unaligned>, %i: index, %pad: f32) {
  // CHECK: tile.load %arg0[%arg1, %arg1] : memref<{{.*}}> -> tensor<5xf32>
  %x = tile.load %a[%i, %i] : memref<?x?xf32, #tile.unaligned> -> tensor<5xf32>
  // CHECK: tile.load %arg0[%arg1, %arg1] axes [1, 0] pad %arg2 : memref<{{.*}}> -> tensor<5x3xf32>
  %y = tile.load %a[%i, %i] axes [1, 0] pad %pad
      : memref<?x?xf32, #tile.unaligned> -> tensor<5x3xf32>
  // CHECK: tile.store %0, %arg0[%arg1, %arg1] axes [0] : tensor<5xf32> -> memref
  tile.store %x, %a[%i, %i] axes [0] : tensor<5xf32> -> memref<?x?xf32, #tile.unaligned>
  return
}

// CHECK-LABEL: @values
func.func @values(%a: tensor<2x3xf16>, %scalar: f32) {
  // CHECK: tile.transpose %arg0 [1, 0] : tensor<2x3xf16> -> tensor<3x2xf16>
  %b = tile.transpose %a [1, 0] : tensor<2x3xf16> -> tensor<3x2xf16>
  // CHECK: tile.broadcast %arg1 : f32 -> tensor<2x2xf32>
  %acc = tile.broadcast %scalar : f32 -> tensor<2x2xf32>
  // CHECK: tile.dot %arg0, %0, %1 : tensor<2x3xf16>, tensor<3x2xf16> -> tensor<2x2xf32>
  %d = tile.dot %a, %b, %acc : tensor<2x3xf16>, tensor<3x2xf16> -> tensor<2x2xf32>
  // CHECK: tile.reduce max %2 along 1 : tensor<2x2xf32> -> tensor<2xf32>
  %peak = tile.reduce max %d along 1 : tensor<2x2xf32> -> tensor<2xf32>
  // CHECK: tile.broadcast %3 along [0, 2] : tensor<2xf32> -> tensor<4x2x5xf32>
  %all = tile.broadcast %peak along [0, 2] : tensor<2xf32> -> tensor<4x2x5xf32>
  // CHECK: tile.iota : tensor<7xindex>
  %i = tile.iota : tensor<7xindex>
  return
}
