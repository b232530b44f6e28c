// o = softmax(scale * q @ k.T) @ v for one head of size 128, with a hand-written schedule.
//
// Role 0 loads. The two groups of role 1 take turns at the tensor cores: in its turn a group
// starts this iteration's q @ k.T and the previous iteration's p @ v, and it then computes the
// softmax while the other group has the turn. Ops without a place go with the op that uses them.

!array = memref<?x?xbf16>
!half = tensor<128x128xbf16>
!tile = tensor<128x128xf32>
!rows = tensor<128xf32>

#load_k = #aref.place<role = 0, stage = 0, order = 0, depth = 2>
#load_v = #aref.place<role = 0, stage = 0, order = 1, depth = 2>
#qk = #aref.place<role = 1, stage = 0, order = 2, turn = 0>
#pv = #aref.place<role = 1, stage = 1, order = 3, turn = 0>
#softmax = #aref.place<role = 1, stage = 0, order = 4>
#rescale = #aref.place<role = 1, stage = 0, order = 5>

func.func @attention(%q: !array, %k: !array, %v: !array, %o: !array, %scale: f32)
    attributes {aref.roles = [#aref.role<groups = 1>, #aref.role<groups = 2>]} {
  %c0 = arith.constant 0 : index
  %c128 = arith.constant 128 : index
  %queries = memref.dim %q, %c0 : !array
  %keys = memref.dim %k, %c0 : !array
  %log2e = arith.constant 1.44269504 : f32
  %scale2 = arith.mulf %scale, %log2e : f32

  tile.grid (%m) in (%queries) step [128] {
    %zero = arith.constant dense<0.0> : !tile
    %hidden = arith.constant dense<0xFF800000> : !tile
    %none = arith.constant dense<0.0> : !rows
    %lowest = arith.constant dense<0xFF800000> : !rows
    %factor = tile.broadcast %scale2 : f32 -> !tile
    %x = tile.load %q[%m, %c0] : !array -> !half

    %out, %sums, %peaks = scf.for %n = %c0 to %keys step %c128
        iter_args(%acc = %zero, %sum = %none, %peak = %lowest) -> (!tile, !rows, !rows) {
      %y = tile.load %k[%n, %c0] {aref.place = #load_k} : !array -> !half
      %z = tile.load %v[%n, %c0] {aref.place = #load_v} : !array -> !half
      %yt = tile.transpose %y [1, 0] : !half -> !half
      %qk = tile.dot %x, %yt, %zero {aref.place = #qk} : !half, !half -> !tile

      // Keys past the end take no part.
      %left = arith.subi %keys, %n : index
      %present = arith.minsi %left, %c128 : index
      %count = arith.index_cast %present : index to i32
      %counts = tile.broadcast %count : i32 -> tensor<128xi32>
      %j = tile.iota : tensor<128xi32>
      %exists = arith.cmpi slt, %j, %counts : tensor<128xi32>
      %mask = tile.broadcast %exists along [0] : tensor<128xi1> -> tensor<128x128xi1>
      %scaled = arith.mulf %qk, %factor : !tile
      %s = arith.select %mask, %scaled, %hidden : tensor<128x128xi1>, !tile

      %top = tile.reduce max %s along 1 : !tile -> !rows
      %newPeak = arith.maximumf %peak, %top : !rows
      %shift = tile.broadcast %newPeak along [1] : !rows -> !tile
      %shifted = arith.subf %s, %shift : !tile
      %p = math.exp2 %shifted {aref.place = #softmax} : !tile
      %rise = arith.subf %peak, %newPeak : !rows
      %decay = math.exp2 %rise : !rows
      %mass = tile.reduce sum %p along 1 : !tile -> !rows
      %oldMass = arith.mulf %sum, %decay : !rows
      %newSum = arith.addf %oldMass, %mass {aref.place = #softmax} : !rows

      %decays = tile.broadcast %decay along [1] : !rows -> !tile
      %kept = arith.mulf %acc, %decays {aref.place = #rescale} : !tile
      %weights = arith.truncf %p {aref.place = #rescale} : !tile to !half
      %next = tile.dot %weights, %z, %kept {aref.place = #pv} : !half, !half -> !tile
      scf.yield %next, %newSum, %newPeak : !tile, !rows, !rows
    }

    // With no keys the result is zero.
    %one = arith.constant dense<1.0> : !rows
    %empty = arith.cmpf oeq, %sums, %none : !rows
    %total = arith.select %empty, %one, %sums : tensor<128xi1>, !rows
    %inverse = arith.divf %one, %total : !rows
    %inverses = tile.broadcast %inverse along [1] : !rows -> !tile
    %mean = arith.mulf %out, %inverses : !tile
    %result = arith.truncf %mean : !tile to !half
    tile.store %result, %o[%m, %c0] : !half -> !array
  }
  return
}
