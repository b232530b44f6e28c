// c = silu(a @ b1) * (a @ b2): the gated half of a SwiGLU layer. Both dots share each tile of a.

!array = memref<?x?xbf16>
!left = tensor<128x64xbf16>
!right = tensor<64x128xbf16>
!tile = tensor<128x128xf32>

func.func @dual_matmul(%a: !array, %b1: !array, %b2: !array, %c: !array) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c64 = arith.constant 64 : index
  %M = memref.dim %c, %c0 : !array
  %N = memref.dim %c, %c1 : !array
  %K = memref.dim %a, %c1 : !array

  tile.grid (%m, %n) in (%M, %N) step [128, 128] {
    %zero = arith.constant dense<0.0> : !tile
    %gate, %up = scf.for %k = %c0 to %K step %c64
        iter_args(%acc1 = %zero, %acc2 = %zero) -> (!tile, !tile) {
      %x = tile.load %a[%m, %k] : !array -> !left
      %y1 = tile.load %b1[%k, %n] : !array -> !right
      %y2 = tile.load %b2[%k, %n] : !array -> !right
      %next1 = tile.dot %x, %y1, %acc1 : !left, !right -> !tile
      %next2 = tile.dot %x, %y2, %acc2 : !left, !right -> !tile
      scf.yield %next1, %next2 : !tile, !tile
    }

    // silu(g) = g / (1 + exp(-g))
    %one = arith.constant dense<1.0> : !tile
    %negated = arith.negf %gate : !tile
    %decay = math.exp %negated : !tile
    %divisor = arith.addf %one, %decay : !tile
    %silu = arith.divf %gate, %divisor : !tile
    %product = arith.mulf %silu, %up : !tile
    %out = arith.truncf %product : !tile to tensor<128x128xbf16>
    tile.store %out, %c[%m, %n] : tensor<128x128xbf16> -> !array
  }
  return
}
