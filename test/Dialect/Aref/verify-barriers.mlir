// RUN: raddle-opt %s -split-input-file -verify-diagnostics -aref-verify-barriers

!tile = !tilegpu.shared<64x64xf16, inner 1, width 64>
!ring = !aref.ring<!tile>

func.func @sound_under_a_skew(%a: memref<?x?xf16>, %n: index) attributes {tilegpu.target = "sm_80"} {
  %ring = aref.create from 0 to [0] depth 1 at 0 : !ring
  aref.parallel [#aref.role<groups = 2>] {
    %group = tilegpu.group_index
    %c0 = arith.constant 0 : i32
    %c1 = arith.constant 1 : i32
    %is0 = arith.cmpi eq, %group, %c0 : i32
    %is1 = arith.cmpi eq, %group, %c1 : i32
    scf.if %is1 {
      tilegpu.sync block relaxed
    }
    scf.for %i = %n to %n step %n {
      aref.put %ring : !ring {
        %x = tilegpu.fetch stream %a[%n, %n] : memref<?x?xf16> -> !tile
        aref.yield %x : !tile
      }
      tilegpu.land pending 0
      tilegpu.sync block relaxed
      tilegpu.sync block relaxed
      %borrow, %y = aref.get %ring : !ring
      aref.consumed %ring, %borrow : !ring
      tilegpu.sync block relaxed
      tilegpu.sync block relaxed
    }
    scf.if %is0 {
      tilegpu.sync block relaxed
    }
  }
  return
}

// -----

!tile = !tilegpu.shared<64x64xf16, inner 1, width 64>
!ring = !aref.ring<!tile>

func.func @one_barrier_under_a_skew(%a: memref<?x?xf16>, %n: index) attributes {tilegpu.target = "sm_80"} {
  %ring = aref.create from 0 to [0] depth 1 at 0 : !ring
  aref.parallel [#aref.role<groups = 2>] {
    %group = tilegpu.group_index
    %c0 = arith.constant 0 : i32
    %c1 = arith.constant 1 : i32
    %is0 = arith.cmpi eq, %group, %c0 : i32
    %is1 = arith.cmpi eq, %group, %c1 : i32
    scf.if %is1 {
      tilegpu.sync block relaxed
    }
    aref.put %ring : !ring {
      %x = tilegpu.fetch stream %a[%n, %n] : memref<?x?xf16> -> !tile
      aref.yield %x : !tile
    }
    tilegpu.land pending 0
    tilegpu.sync block relaxed
    // expected-error @below {{may not have filled its part}}
    %borrow, %y = aref.get %ring : !ring
    aref.consumed %ring, %borrow : !ring
    scf.if %is0 {
      tilegpu.sync block relaxed
    }
  }
  return
}

// -----

!tile = !tilegpu.shared<64x64xf16, inner 1, width 64>
!ring = !aref.ring<!tile>

func.func @wait_too_short(%a: memref<?x?xf16>, %n: index) attributes {tilegpu.target = "sm_80"} {
  %ring = aref.create from 0 to [0] depth 1 at 0 : !ring
  aref.parallel [#aref.role<groups = 2>] {
    aref.put %ring : !ring {
      %x = tilegpu.fetch stream %a[%n, %n] : memref<?x?xf16> -> !tile
      aref.yield %x : !tile
    }
    tilegpu.land pending 1
    tilegpu.sync block relaxed
    // expected-error @below {{may not have landed}}
    %borrow, %y = aref.get %ring : !ring
    aref.consumed %ring, %borrow : !ring
  }
  return
}

// -----

!tile = !tilegpu.shared<64x64xf16, inner 1, width 64>
!ring = !aref.ring<!tile>

func.func @second_trip_overwrites(%a: memref<?x?xf16>, %n: index) attributes {tilegpu.target = "sm_80"} {
  // expected-note @below {{holds a tile of this ring}}
  %ring = aref.create from 0 to [0] depth 1 at 0 : !ring
  aref.parallel [#aref.role<groups = 2>] {
    scf.for %i = %n to %n step %n {
      // expected-error @below {{a warp may still read}}
      aref.put %ring : !ring {
        %x = tilegpu.fetch stream %a[%n, %n] : memref<?x?xf16> -> !tile
        aref.yield %x : !tile
      }
      tilegpu.land pending 0
      tilegpu.sync block relaxed
      %borrow, %y = aref.get %ring : !ring
      aref.consumed %ring, %borrow : !ring
    }
  }
  return
}

// -----

!tile = !tilegpu.shared<64x64xf16, inner 1, width 64>
!ring = !aref.ring<!tile>

func.func @other_ring_overwrites(%a: memref<?x?xf16>, %n: index) attributes {tilegpu.target = "sm_80"} {
  // expected-note @below {{holds a tile of this ring}}
  %ring = aref.create from 0 to [0] depth 1 at 0 : !ring
  %other = aref.create from 0 to [0] depth 1 at 4096 : !ring
  aref.parallel [#aref.role<groups = 2>] {
    aref.put %ring : !ring {
      %x = tilegpu.fetch stream %a[%n, %n] : memref<?x?xf16> -> !tile
      aref.yield %x : !tile
    }
    tilegpu.land pending 0
    tilegpu.sync block relaxed
    %borrow, %y = aref.get %ring : !ring
    aref.consumed %ring, %borrow : !ring
    // expected-error @below {{a warp may still read}}
    aref.put %other : !ring {
      %x = tilegpu.fetch stream %a[%n, %n] : memref<?x?xf16> -> !tile
      aref.yield %x : !tile
    }
  }
  return
}

// -----

!tile = !tilegpu.shared<64x64xf16, inner 1, width 64>
!ring = !aref.ring<!tile>

func.func @never_catches_up(%a: memref<?x?xf16>, %n: index) attributes {tilegpu.target = "sm_80"} {
  %ring = aref.create from 0 to [0] depth 1 at 0 : !ring
  // expected-error @below {{do not pass equally many barriers}}
  aref.parallel [#aref.role<groups = 2>] {
    %group = tilegpu.group_index
    %c0 = arith.constant 0 : i32
    %c1 = arith.constant 1 : i32
    %is0 = arith.cmpi eq, %group, %c0 : i32
    %is1 = arith.cmpi eq, %group, %c1 : i32
    scf.if %is1 {
      tilegpu.sync block relaxed
    }
  }
  return
}

// -----

!tile = !tilegpu.shared<64x64xf16, inner 1, width 64>
!ring = !aref.ring<!tile>

func.func @falls_further_behind(%a: memref<?x?xf16>, %n: index) attributes {tilegpu.target = "sm_80"} {
  %ring = aref.create from 0 to [0] depth 1 at 0 : !ring
  aref.parallel [#aref.role<groups = 2>] {
    %group = tilegpu.group_index
    %c0 = arith.constant 0 : i32
    %c1 = arith.constant 1 : i32
    %is0 = arith.cmpi eq, %group, %c0 : i32
    %is1 = arith.cmpi eq, %group, %c1 : i32
    scf.for %i = %n to %n step %n {
      // expected-error @below {{ever further behind}}
      scf.if %is1 {
        tilegpu.sync block relaxed
      }
    }
  }
  return
}

// -----

!tile = !tilegpu.shared<64x64xf16, inner 1, width 64>
!ring = !aref.ring<!tile>

func.func @no_memory(%a: memref<?x?xf16>, %n: index) attributes {tilegpu.target = "sm_80"} {
  // expected-error @below {{run -aref-synchronize first}}
  %ring = aref.create from 0 to [0] depth 1 : !ring
  aref.parallel [#aref.role<groups = 2>] {
    tilegpu.sync block relaxed
  }
  return
}
