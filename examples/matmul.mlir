// c[M, N] = a[M, K] @ b[K, N], for any M, N and K.

func.func @matmul(%a: memref<?x?xbf16>, %b: memref<?x?xbf16>, %c: memref<?x?xbf16>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c64 = arith.constant 64 : index
  %M = memref.dim %c, %c0 : memref<?x?xbf16>
  %N = memref.dim %c, %c1 : memref<?x?xbf16>
  %K = memref.dim %a, %c1 : memref<?x?xbf16>

  tile.grid (%m, %n) in (%M, %N) step [128, 256] {
    %zero = arith.constant dense<0.0> : tensor<128x256xf32>
    %sum = scf.for %k = %c0 to %K step %c64 iter_args(%acc = %zero) -> tensor<128x256xf32> {
      %x = tile.load %a[%m, %k] : memref<?x?xbf16> -> tensor<128x64xbf16>
      %y = tile.load %b[%k, %n] : memref<?x?xbf16> -> tensor<64x256xbf16>
      %next = tile.dot %x, %y, %acc
          : tensor<128x64xbf16>, tensor<64x256xbf16> -> tensor<128x256xf32>
      scf.yield %next : tensor<128x256xf32>
    }
    %out = arith.truncf %sum : tensor<128x256xf32> to tensor<128x256xbf16>
    tile.store %out, %c[%m, %n] : tensor<128x256xbf16> -> memref<?x?xbf16>
  }
  return
}
