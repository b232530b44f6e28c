// c[M, N] = relu(a[M, K] @ b[K, N] + bias[N]), for any M, N and K.

!array = memref<?x?xbf16>
!tile = tensor<128x256xf32>

func.func @matmul_bias_relu(%a: !array, %b: !array, %bias: memref<?xf32>, %c: !array) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c64 = arith.constant 64 : index
  %M = memref.dim %c, %c0 : !array
  %N = memref.dim %c, %c1 : !array
  %K = memref.dim %a, %c1 : !array

  tile.grid (%m, %n) in (%M, %N) step [128, 256] {
    %zero = arith.constant dense<0.0> : !tile
    %sum = scf.for %k = %c0 to %K step %c64 iter_args(%acc = %zero) -> !tile {
      %x = tile.load %a[%m, %k] : !array -> tensor<128x64xbf16>
      %y = tile.load %b[%k, %n] : !array -> tensor<64x256xbf16>
      %next = tile.dot %x, %y, %acc : tensor<128x64xbf16>, tensor<64x256xbf16> -> !tile
      scf.yield %next : !tile
    }
    %row = tile.load %bias[%n] : memref<?xf32> -> tensor<256xf32>
    %rows = tile.broadcast %row along [0] : tensor<256xf32> -> !tile
    %biased = arith.addf %sum, %rows : !tile
    %active = arith.maximumf %biased, %zero : !tile
    %out = arith.truncf %active : !tile to tensor<128x256xbf16>
    tile.store %out, %c[%m, %n] : tensor<128x256xbf16> -> !array
  }
  return
}
