// RUN: raddle-opt %s -split-input-file -aref-verify-protocol -verify-diagnostics -o /dev/null

#rows = #tilegpu.registers<2, [reg 16:1, lane 32:0, warp 4:0]>
!tile = !tilegpu.tmem<tensor<128x16xf32, #rows>>
!sum = !tilegpu.sum<tensor<128x16xf32, #rows>>

func.func @reserved_twice() {
  %r = aref.create from 0 to [1] depth 2 : !aref.ring<!tile>
  aref.parallel [#aref.role<groups = 1>, #aref.role<groups = 1>] {
    %p = aref.reserve %r : !aref.ring<!tile>
    %s = tilegpu.open in %p : !tile : !sum
    // expected-error @below {{reserves a slot before the last that was reserved has been put}}
    %q = aref.reserve %r : !aref.ring<!tile>
    %t = tilegpu.open in %q : !tile : !sum
    aref.put %r : !aref.ring<!tile> {
      %x = tilegpu.close %s : !sum
      aref.yield %x : !tile
    }
    aref.put %r : !aref.ring<!tile> {
      %x = tilegpu.close %t : !sum
      aref.yield %x : !tile
    }
  }, {
    %b, %x = aref.get %r : !aref.ring<!tile>
    aref.consumed %r, %b : !aref.ring<!tile>
    %c, %y = aref.get %r : !aref.ring<!tile>
    aref.consumed %r, %c : !aref.ring<!tile>
  }
  return
}

// -----

#rows = #tilegpu.registers<2, [reg 16:1, lane 32:0, warp 4:0]>
!tile = !tilegpu.tmem<tensor<128x16xf32, #rows>>
!sum = !tilegpu.sum<tensor<128x16xf32, #rows>>

func.func @put_in_another_ring() {
  %r = aref.create from 0 to [1] depth 1 : !aref.ring<!tile>
  %other = aref.create from 0 to [1] depth 1 : !aref.ring<!tile>
  aref.parallel [#aref.role<groups = 1>, #aref.role<groups = 1>] {
    // expected-error @below {{is closed in a put of the same ring}}
    %p = aref.reserve %r : !aref.ring<!tile>
    %s = tilegpu.open in %p : !tile : !sum
    aref.put %other : !aref.ring<!tile> {
      %x = tilegpu.close %s : !sum
      aref.yield %x : !tile
    }
  }, {
    %b, %x = aref.get %other : !aref.ring<!tile>
    aref.consumed %other, %b : !aref.ring<!tile>
  }
  return
}

// -----

#rows = #tilegpu.registers<2, [reg 16:1, lane 32:0, warp 4:0]>
!tile = !tilegpu.tmem<tensor<128x16xf32, #rows>>
!sum = !tilegpu.sum<tensor<128x16xf32, #rows>>

func.func @never_reserved() {
  %r = aref.create from 0 to [1] depth 1 : !aref.ring<!tile>
  aref.parallel [#aref.role<groups = 1>, #aref.role<groups = 1>] {
    %s = tilegpu.open : !sum
    aref.put %r : !aref.ring<!tile> {
      // expected-error @below {{needs a sum that was opened in a reserved slot}}
      %x = tilegpu.close %s : !sum
      aref.yield %x : !tile
    }
  }, {
    %b, %x = aref.get %r : !aref.ring<!tile>
    aref.consumed %r, %b : !aref.ring<!tile>
  }
  return
}

// -----

#rows = #tilegpu.registers<2, [reg 16:1, lane 32:0, warp 4:0]>
!tile = !tilegpu.tmem<tensor<128x16xf32, #rows>>
!sum = !tilegpu.sum<tensor<128x16xf32, #rows>>

// The reserve holds role 0 back although its put would come late enough.
func.func @reserved_too_early() {
  %r = aref.create from 0 to [1] depth 1 : !aref.ring<!tile>
  %go = aref.create from 0 to [1] depth 1 : !aref.ring
  aref.parallel [#aref.role<groups = 1>, #aref.role<groups = 1>] {
    %p = aref.reserve %r : !aref.ring<!tile>
    %s = tilegpu.open in %p : !tile : !sum
    aref.put %r : !aref.ring<!tile> {
      %x = tilegpu.close %s : !sum
      aref.yield %x : !tile
    }
    // expected-error @below {{role 0 waits here for an empty slot}}
    %q = aref.reserve %r : !aref.ring<!tile>
    %t = tilegpu.open in %q : !tile : !sum
    aref.put %go : !aref.ring {}
    aref.put %r : !aref.ring<!tile> {
      %x = tilegpu.close %t : !sum
      aref.yield %x : !tile
    }
  }, {
    // expected-note @below {{role 1 waits here for a full slot}}
    %g = aref.get %go : !aref.ring
    aref.consumed %go, %g : !aref.ring
    %b, %x = aref.get %r : !aref.ring<!tile>
    aref.consumed %r, %b : !aref.ring<!tile>
    %c, %y = aref.get %r : !aref.ring<!tile>
    aref.consumed %r, %c : !aref.ring<!tile>
  }
  return
}

// -----

#rows = #tilegpu.registers<2, [reg 16:1, lane 32:0, warp 4:0]>
!tile = !tilegpu.tmem<tensor<128x16xf32, #rows>>
!sum = !tilegpu.sum<tensor<128x16xf32, #rows>>
!a = !tilegpu.shared<128x16xf16, inner 1, width 16>
!b = !tilegpu.shared<16x16xf16, inner 1, width 16>
!x = !tilegpu.shared<128x16xf32, inner 1, width 16>
!y = !tilegpu.shared<16x16xf32, inner 0, width 16>

func.func @two_widths(%a: !a, %b: !b, %x: !x, %y: !y) {
  %r = aref.create from 0 to [1] depth 1 : !aref.ring<!tile>
  aref.parallel [#aref.role<groups = 1>, #aref.role<groups = 1>] {
    %p = aref.reserve %r : !aref.ring<!tile>
    %s = tilegpu.open in %p : !tile : !sum
    %t = tilegpu.tensor_dot %a, %b, %s : !a, !b -> !sum
    // expected-error @below {{cannot add to a sum of dots of another kind}}
    %u = tilegpu.tensor_dot %x, %y, %t : !x, !y -> !sum
    aref.put %r : !aref.ring<!tile> {
      %v = tilegpu.close %u : !sum
      aref.yield %v : !tile
    }
  }, {
    %g, %v = aref.get %r : !aref.ring<!tile>
    aref.consumed %r, %g : !aref.ring<!tile>
  }
  return
}
