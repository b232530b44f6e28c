// Every op of the tile dialect as the first release has it. Do not edit this: it must keep working.

func.func @sample(%a: memref<?x?xf16> {tile.name = "a"}, %rows: memref<?xi32>,
                  %out: memref<?x?x?xf32>, %counts: memref<?xi32>, %scale: f32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c3 = arith.constant 3 : index
  %c16 = arith.constant 16 : index
  %M = memref.dim %a, %c0 : memref<?x?xf16>
  %K = memref.dim %a, %c1 : memref<?x?xf16>
  tile.grid (%m) in (%M) step [16] {
    %tail = tile.view %a along 1 [%c16 to %K] : memref<?x?xf16> -> memref<?x?xf16>
    %zero = arith.constant dense<0.0> : tensor<16x16xf32>
    %gram = scf.for %k = %c0 to %K step %c16 iter_args(%acc = %zero) -> tensor<16x16xf32> {
      %x = tile.load %tail[%m, %k] : memref<?x?xf16> -> tensor<16x16xf16>
      %y = tile.transpose %x [1, 0] : tensor<16x16xf16> -> tensor<16x16xf16>
      %next = tile.dot %x, %y, %acc : tensor<16x16xf16>, tensor<16x16xf16> -> tensor<16x16xf32>
      scf.yield %next : tensor<16x16xf32>
    }

    %factor = tile.broadcast %scale : f32 -> tensor<16x16xf32>
    %scaled = arith.mulf %gram, %factor : tensor<16x16xf32>
    %most = tile.reduce max %gram along 1 : tensor<16x16xf32> -> tensor<16xf32>
    %spread = tile.broadcast %most along [1] : tensor<16xf32> -> tensor<16x16xf32>
    %shifted = arith.subf %scaled, %spread : tensor<16x16xf32>
    tile.store %shifted, %out[%c0, %m, %c0] : tensor<16x16xf32> -> memref<?x?x?xf32>

    %sorted, %places = tile.sort descending %gram along 1 : tensor<16x16xf32> -> tensor<16x16xf32>
    %sums = tile.scan sum %sorted along 0 : tensor<16x16xf32>
    tile.store %sums, %out[%c1, %m, %c0] : tensor<16x16xf32> -> memref<?x?x?xf32>

    %own = tile.local %scale : memref<16x16xf32, #tile.on_chip>
    %odd = tile.slice %gram start [0, 1] step [1, 2] : tensor<16x16xf32> -> tensor<16x8xf32>
    %twice = tile.concat %odd, %odd along 1 : tensor<16x8xf32>, tensor<16x8xf32> -> tensor<16x16xf32>
    tile.store %twice, %own[%c1, %c0] : tensor<16x16xf32> -> memref<16x16xf32, #tile.on_chip>
    %back = tile.load %own[%c0, %c0] : memref<16x16xf32, #tile.on_chip> -> tensor<16x16xf32>
    %wide = tile.reshape %back : tensor<16x16xf32> -> tensor<8x32xf32>
    %right = tile.remap %wide by affine_map<(i, j) -> (i floordiv 2, 31 - j)>
        : tensor<8x32xf32> -> tensor<16x16xf32>
    tile.store %right, %out[%c2, %m, %c0] : tensor<16x16xf32> -> memref<?x?x?xf32>

    %none = arith.constant -1 : i32
    %picked = tile.load %rows[%m] pad %none : memref<?xi32> -> tensor<16xi32>
    %index = arith.index_cast %picked : tensor<16xi32> to tensor<16xindex>
    %row = tile.broadcast %index along [1] : tensor<16xindex> -> tensor<16x16xindex>
    %range = tile.iota : tensor<16xindex>
    %column = tile.broadcast %range along [0] : tensor<16xindex> -> tensor<16x16xindex>
    %found = tile.gather %a[%row, %column]
        : memref<?x?xf16>, tensor<16x16xindex>, tensor<16x16xindex> -> tensor<16x16xf16>
    %last = arith.constant dense<15> : tensor<16x16xindex>
    %mirror = arith.subi %last, %column : tensor<16x16xindex>
    %taken = tile.take %found, %mirror along 1
        : tensor<16x16xf16>, tensor<16x16xindex> -> tensor<16x16xf16>
    %widened = arith.extf %taken : tensor<16x16xf16> to tensor<16x16xf32>
    tile.scatter %widened, %out[%c3, %row, %column]
        : tensor<16x16xf32> -> memref<?x?x?xf32>, index, tensor<16x16xindex>, tensor<16x16xindex>

    %greatest = tile.reduce max %picked along 0 : tensor<16xi32> -> tensor<i32>
    %scalar = tile.item %greatest : tensor<i32>
    %any = arith.cmpi sgt, %scalar, %none : i32
    scf.if %any {
      %old = tile.atomic_add %picked, %counts[%index]
          : tensor<16xi32> -> memref<?xi32>, tensor<16xindex>
    }
  }
  return
}
