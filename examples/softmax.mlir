// y[R, C] = softmax of each row of x[R, C], for any R and C.
//
// Three passes over a row find its peak, sum its exponentials, and write the quotients. Columns
// past the end read as -inf, so they add nothing.

!array = memref<?x?xf32>
!tile = tensor<8x512xf32>
!rows = tensor<8xf32>

func.func @softmax(%x: !array, %y: !array) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c512 = arith.constant 512 : index
  %hidden = arith.constant 0xFF800000 : f32
  %R = memref.dim %x, %c0 : !array
  %C = memref.dim %x, %c1 : !array

  tile.grid (%r) in (%R) step [8] {
    %lowest = arith.constant dense<0xFF800000> : !rows
    %peak = scf.for %c = %c0 to %C step %c512 iter_args(%best = %lowest) -> !rows {
      %v = tile.load %x[%r, %c] pad %hidden : !array -> !tile
      %top = tile.reduce max %v along 1 : !tile -> !rows
      %next = arith.maximumf %best, %top : !rows
      scf.yield %next : !rows
    }
    %peaks = tile.broadcast %peak along [1] : !rows -> !tile

    %none = arith.constant dense<0.0> : !rows
    %total = scf.for %c = %c0 to %C step %c512 iter_args(%sum = %none) -> !rows {
      %v = tile.load %x[%r, %c] pad %hidden : !array -> !tile
      %shifted = arith.subf %v, %peaks : !tile
      %e = math.exp %shifted : !tile
      %mass = tile.reduce sum %e along 1 : !tile -> !rows
      %next = arith.addf %sum, %mass : !rows
      scf.yield %next : !rows
    }
    %totals = tile.broadcast %total along [1] : !rows -> !tile

    scf.for %c = %c0 to %C step %c512 {
      %v = tile.load %x[%r, %c] : !array -> !tile
      %shifted = arith.subf %v, %peaks : !tile
      %e = math.exp %shifted : !tile
      %out = arith.divf %e, %totals : !tile
      tile.store %out, %y[%r, %c] : !tile -> !array
    }
  }
  return
}
