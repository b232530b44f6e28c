// RUN: raddle-opt %s -raddle-to-tilegpu=target=sm_100a | raddle-opt | FileCheck %s
// RUN: raddle-opt %s -raddle-to-tilegpu=target=sm_90a 2>&1 | FileCheck %s --check-prefix HOPPER
// RUN: sed 's/256x4x/256x3x/g' %s | not raddle-opt 2>&1 | FileCheck %s --check-prefix SHAPE
// RUN: sed 's/0.25 :/1.5 :/' %s | not raddle-opt 2>&1 | FileCheck %s --check-prefix SHARE

// CHECK: tilegpu.paired
// CHECK: tilegpu.fetch engine {{.*}} multicast {{.*}} halved 1>
// CHECK: tilegpu.tensor_dot {{.*}} scaled({{.*}}!tilegpu.tmem<tensor<256x4xi8
// CHECK: math.exp2 {{.*}}tile.polynomial
// HOPPER: remark: threads scale the operands of this dot into bf16
// SHAPE: error: 'tile.dot' op needs scales of 128xS and 256xS, where S divides 128
// SHARE: error: tile.polynomial is a float from 0 to 1

!left = memref<?x?xf8E4M3FN>
!right = memref<?x?xf8E4M3FN, strided<[1, ?]>>

func.func @scaled(%a: !left, %b: !right, %c: memref<?x?xf32>, %M: index, %K: index) {
  %c0 = arith.constant 0 : index
  %c128 = arith.constant 128 : index
  tile.grid (%m) in (%M) step [128] {
    %zero = arith.constant dense<0.0> : tensor<128x256xf32>
    %s = arith.constant dense<120> : tensor<128x4xi8>
    %t = arith.constant dense<127> : tensor<256x4xi8>
    %sum = scf.for %k = %c0 to %K step %c128 iter_args(%acc = %zero) -> tensor<128x256xf32> {
      %x = tile.load %a[%m, %k] : !left -> tensor<128x128xf8E4M3FN>
      %y = tile.load %b[%k, %c0] : !right -> tensor<128x256xf8E4M3FN>
      %next = tile.dot %x, %y, %acc scaled(%s, %t : tensor<128x4xi8>, tensor<256x4xi8>)
          : tensor<128x128xf8E4M3FN>, tensor<128x256xf8E4M3FN> -> tensor<128x256xf32>
      scf.yield %next : tensor<128x256xf32>
    }
    %out = math.exp2 %sum {tile.polynomial = 0.25 : f32} : tensor<128x256xf32>
    tile.store %out, %c[%m, %c0] : tensor<128x256xf32> -> memref<?x?xf32>
  }
  return
}
