// RUN: raddle-opt %s -split-input-file -verify-diagnostics -raddle-to-aref

!a = memref<?x?xf16>
!h = tensor<64x64xf16>
!t = tensor<64x64xf32>

func.func @use_before_load(%a: !a, %c: memref<?x?xf32>, %n: index)
    attributes {aref.roles = [#aref.role<groups = 1>, #aref.role<groups = 1>]} {
  tile.grid (%m) in (%n) step [64] {
    %zero = arith.constant dense<0.0> : !t
    // expected-note @below {{give that an earlier stage or order}}
    %x = tile.load %a[%m, %m] {aref.place = #aref.place<stage = 1, order = 0>} : !a -> !h
    // expected-error @below {{the schedule runs this op before one that it needs}}
    %d = tile.dot %x, %x, %zero {aref.place = #aref.place<stage = 0, order = 1>} : !h, !h -> !t
    tile.store %d, %c[%m, %m] : !t -> memref<?x?xf32>
  }
  return
}

// -----

!a = memref<?x?xf16>
!h = tensor<64x64xf16>
!t = tensor<64x64xf32>

func.func @no_such_role(%a: !a, %c: memref<?x?xf32>, %n: index)
    attributes {aref.roles = [#aref.role<groups = 1>, #aref.role<groups = 1>]} {
  tile.grid (%m) in (%n) step [64] {
    %zero = arith.constant dense<0.0> : !t
    %x = tile.load %a[%m, %m] : !a -> !h
    // expected-error @below {{placed in role 2, but the kernel has 2}}
    %d = tile.dot %x, %x, %zero {aref.place = #aref.place<role = 2>} : !h, !h -> !t
    tile.store %d, %c[%m, %m] : !t -> memref<?x?xf32>
  }
  return
}

// -----

!a = memref<?x?xf16>
!h = tensor<64x64xf16>
!t = tensor<64x64xf32>

func.func @shallow_ring(%a: !a, %c: memref<?x?xf32>, %n: index)
    attributes {aref.roles = [#aref.role<groups = 1>, #aref.role<groups = 1>]} {
  tile.grid (%m) in (%n) step [64] {
    %zero = arith.constant dense<0.0> : !t
    // expected-error @below {{has 2 slots, but the schedule holds 3 at once}}
    %x = tile.load %a[%m, %m] {aref.place = #aref.place<role = 0, stage = 0, order = 0, depth = 2>} : !a -> !h
    %d = tile.dot %x, %x, %zero {aref.place = #aref.place<role = 1, stage = 2, order = 1>} : !h, !h -> !t
    tile.store %d, %c[%m, %m] : !t -> memref<?x?xf32>
  }
  return
}

// -----

!a = memref<?x?xf16>
!h = tensor<64x64xf16>
!t = tensor<64x64xf32>

func.func @unequal_roles(%a: !a, %c: memref<?x?xf32>, %n: index)
    attributes {aref.roles = [#aref.role<groups = 2>, #aref.role<groups = 1>]} {
  tile.grid (%m) in (%n) step [64] {
    %zero = arith.constant dense<0.0> : !t
    %x = tile.load %a[%m, %m] : !a -> !h
    // expected-error @below {{all roles that compute need the same number}}
    %d = tile.dot %x, %x, %zero {aref.place = #aref.place<role = 0>} : !h, !h -> !t
    tile.store %d, %c[%m, %m] {aref.place = #aref.place<role = 1>} : !t -> memref<?x?xf32>
  }
  return
}

// -----

!a = memref<?x?xf16>
!h = tensor<64x64xf16>
!t = tensor<64x64xf32>

// expected-error @below {{1024 more than the 64512 that the block starts with}}
func.func @budgets_that_would_hang(%a: !a, %c: memref<?x?xf32>, %n: index)
    attributes {aref.roles = [#aref.role<groups = 1, registers = 32>,
                              #aref.role<groups = 2, registers = 240>]} {
  tile.grid (%m) in (%n) step [64] {
    %zero = arith.constant dense<0.0> : !t
    %x = tile.load %a[%m, %m] : !a -> !h
    %d = tile.dot %x, %x, %zero : !h, !h -> !t
    tile.store %d, %c[%m, %m] : !t -> memref<?x?xf32>
  }
  return
}

// -----

!a = memref<?xf32>
!t = tensor<128xf32>

func.func @load_passes_the_store_before_it(%a: !a, %n: index) {
  tile.grid (%m) in (%n) step [128] {
    scf.for %i = %m to %n step %n {
      // expected-error @below {{the schedule runs this op before one that it needs}}
      %x = tile.load %a[%m] {aref.place = #aref.place<stage = 0, order = 0>} : !a -> !t
      %y = arith.addf %x, %x : !t
      // expected-note @below {{of an earlier iteration}}
      tile.store %y, %a[%m] {aref.place = #aref.place<stage = 1, order = 1>} : !t -> !a
    }
  }
  return
}

// -----

!a = memref<?xf32>
!t = tensor<128xf32>

func.func @store_in_turn(%a: !a, %n: index) {
  tile.grid (%m) in (%n) step [128] {
    %x = arith.constant dense<1.0> : !t
    // expected-error @below {{this op is inside a turn}}
    tile.store %x, %a[%m] {aref.place = #aref.place<role = 0, stage = 0, order = 0, turn = 0>}
        : !t -> !a
  }
  return
}
