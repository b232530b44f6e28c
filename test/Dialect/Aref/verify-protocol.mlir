// RUN: raddle-opt %s -split-input-file -aref-verify-protocol -verify-diagnostics -o /dev/null

// Protocols that are proved.

func.func @nested_loops_and_guards(%n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %r = aref.create from 0 to [1, 2] depth 1 : !aref.ring
  aref.parallel [#aref.role<groups = 1>, #aref.role<groups = 1>, #aref.role<groups = 1>] {
    scf.for %i = %c0 to %n step %c1 {
      %odd = arith.index_cast %i : index to i1
      scf.if %odd {
        scf.for %j = %c0 to %i step %c1 {
          aref.put %r : !aref.ring {}
        }
      }
    }
  }, {
    scf.for %i = %c0 to %n step %c1 {
      %odd = arith.index_cast %i : index to i1
      scf.if %odd {
        scf.for %j = %c0 to %i step %c1 {
          %b = aref.get %r : !aref.ring
          aref.consumed %r, %b : !aref.ring
        }
      }
    }
  }, {
    scf.for %i = %c0 to %n step %c1 {
      %odd = arith.index_cast %i : index to i1
      scf.if %odd {
        scf.for %j = %c0 to %i step %c1 {
          %b = aref.get %r : !aref.ring
          aref.consumed %r, %b : !aref.ring
        }
      }
    }
  }
  return
}

// -----

func.func @bound_from_a_loop(%m: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %r = aref.create from 0 to [1] depth 1 : !aref.ring
  aref.parallel [#aref.role<groups = 1>, #aref.role<groups = 1>] {
    %k = scf.for %j = %c0 to %m step %c1 iter_args(%sum = %c0) -> index {
      %more = arith.addi %sum, %j : index
      scf.yield %more : index
    }
    scf.for %i = %c0 to %k step %c1 {
      aref.put %r : !aref.ring {}
    }
  }, {
    %k = scf.for %j = %c0 to %m step %c1 iter_args(%sum = %c0) -> index {
      %more = arith.addi %sum, %j : index
      scf.yield %more : index
    }
    scf.for %i = %c0 to %k step %c1 {
      %b = aref.get %r : !aref.ring
      aref.consumed %r, %b : !aref.ring
    }
  }
  return
}

// -----

func.func @bound_sent_through_a_ring(%n: index, %m: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %r = aref.create from 0 to [1] depth 1 : !aref.ring
  %s = aref.create from 0 to [1] depth 1 : !aref.ring<index>
  aref.parallel [#aref.role<groups = 1>, #aref.role<groups = 1>] {
    %k = arith.muli %n, %m : index
    aref.put %s : !aref.ring<index> {
      aref.yield %k : index
    }
    scf.for %i = %c0 to %k step %c1 {
      aref.put %r : !aref.ring {}
    }
  }, {
    %sent, %k = aref.get %s : !aref.ring<index>
    scf.for %i = %c0 to %k step %c1 {
      %b = aref.get %r : !aref.ring
      aref.consumed %r, %b : !aref.ring
    }
    aref.consumed %s, %sent : !aref.ring<index>
  }
  return
}

// -----

func.func @carried_borrow(%n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %r = aref.create from 0 to [1] depth 2 : !aref.ring
  aref.parallel [#aref.role<groups = 1>, #aref.role<groups = 1>] {
    aref.put %r : !aref.ring {}
    scf.for %i = %c0 to %n step %c1 {
      aref.put %r : !aref.ring {}
    }
  }, {
    %first = aref.get %r : !aref.ring
    %last = scf.for %i = %c0 to %n step %c1 iter_args(%held = %first) -> !aref.borrow {
      %next = aref.get %r : !aref.ring
      aref.consumed %r, %held : !aref.ring
      scf.yield %next : !aref.borrow
    }
    aref.consumed %r, %last : !aref.ring
  }
  return
}

// -----

func.func @own_ring_two_stages_ahead(%n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %r = aref.create from 0 to [0] depth 3 : !aref.ring
  aref.parallel [#aref.role<groups = 1>] {
    scf.for %i = %c0 to %n step %c1 {
      aref.put %r {aref.place = #aref.place<stage = 0, order = 0>} : !aref.ring {}
      %b = aref.get %r {aref.place = #aref.place<stage = 2, order = 1>} : !aref.ring
      aref.consumed %r, %b : !aref.ring
    }
  }
  return
}

// -----

func.func @consumed_out_of_order(%n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %r = aref.create from 0 to [1] depth 2 : !aref.ring
  aref.parallel [#aref.role<groups = 1>, #aref.role<groups = 1>] {
    scf.for %i = %c0 to %n step %c1 {
      aref.put %r : !aref.ring {}
      aref.put %r : !aref.ring {}
    }
  }, {
    scf.for %i = %c0 to %n step %c1 {
      %a = aref.get %r : !aref.ring
      %b = aref.get %r : !aref.ring
      aref.consumed %r, %b : !aref.ring
      aref.consumed %r, %a : !aref.ring
    }
  }
  return
}

// -----

func.func @two_gets_in_different_stages(%n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %r = aref.create from 0 to [1] depth 4 : !aref.ring
  aref.parallel [#aref.role<groups = 1>, #aref.role<groups = 1>] {
    scf.for %i = %c0 to %n step %c1 {
      aref.put %r : !aref.ring {}
      aref.put %r : !aref.ring {}
    }
  }, {
    scf.for %i = %c0 to %n step %c1 {
      %a = aref.get %r {aref.place = #aref.place<stage = 0, order = 0>} : !aref.ring
      %b = aref.get %r {aref.place = #aref.place<stage = 1, order = 1>} : !aref.ring
      aref.consumed %r, %b : !aref.ring
      aref.consumed %r, %a : !aref.ring
    }
  }
  return
}

// -----

!s = !tilegpu.shared<64x64xbf16, inner 1, width 64>
!acc = tensor<64x64xf32, #tilegpu.registers<2, [reg 2:1, lane 4:1, lane 8:0, reg 2:0, reg 8:1, warp 4:0]>>
!f = !tilegpu.future<!acc>
!ring = !aref.ring<!s>
!array = memref<?x?xbf16, strided<[?, 1]>>
func.func @wait_for_a_later_dot(%a: !array) {
  %c0 = arith.constant 0 : index
  %r = aref.create from 0 to [1] depth 1 : !ring
  aref.parallel [#aref.role<groups = 1>, #aref.role<groups = 1>] {
    aref.put %r : !ring {
      %x = tilegpu.fetch engine %a[%c0, %c0] : !array -> !s
      aref.yield %x : !s
    }
  }, {
    %zero = arith.constant dense<0.0> : !acc
    %b, %x = aref.get %r : !ring
    %f = tilegpu.mma %x, %x, %zero : !s, !s, !acc -> !f
    %g = tilegpu.mma %x, %x, %zero : !s, !s, !acc -> !f
    %d = tilegpu.wait %g : !f
    aref.consumed %r, %b : !ring
  }
  return
}

// -----

!s = !tilegpu.shared<64x64xbf16, inner 1, width 64>
!acc = tensor<64x64xf32, #tilegpu.registers<2, [reg 2:1, lane 4:1, lane 8:0, reg 2:0, reg 8:1, warp 4:0]>>
!f = !tilegpu.future<!acc>
!ring = !aref.ring<!s>
!array = memref<?x?xbf16, strided<[?, 1]>>
func.func @multicast(%n: index, %p: i1, %a: !array) attributes {tilegpu.cluster = 2} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %r = aref.create from 0 to [1] depth 2 multicast : !ring
  aref.parallel [#aref.role<groups = 1>, #aref.role<groups = 1>] {
    scf.for %i = %c0 to %n step %c1 {
      scf.if %p {
        aref.put %r : !ring {
          %x = tilegpu.fetch engine %a[%i, %c0] multicast : !array -> !s
          aref.yield %x : !s
        }
      }
    }
  }, {
    scf.for %i = %c0 to %n step %c1 {
      scf.if %p {
        %b, %x = aref.get %r : !ring
        aref.consumed %r, %b : !ring
      }
    }
  }
  return
}

// -----

func.func @turns(%n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %r = aref.create from 0 to [1] depth 1 : !aref.ring
  %t = aref.turns among [1]
  aref.parallel [#aref.role<groups = 1>, #aref.role<groups = 2>] {
    scf.for %i = %c0 to %n step %c1 {
      aref.put %r : !aref.ring {}
    }
  }, {
    scf.for %i = %c0 to %n step %c1 {
      %b = aref.get %r : !aref.ring
      aref.take_turn %t
      aref.pass_turn %t
      aref.consumed %r, %b : !aref.ring
    }
  }
  return
}

// -----

// expected-remark @below {{the protocol between the roles is not proved}}
func.func @expanded(%n: index, %p: i1) attributes {aref.expanded} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %r = aref.create from 0 to [1] depth 1 : !aref.ring
  aref.parallel [#aref.role<groups = 1>, #aref.role<groups = 1>] {
    scf.for %i = %c0 to %n step %c1 {
      aref.put %r : !aref.ring {}
    }
  }, {
    scf.if %p {
      scf.for %i = %c0 to %n step %c1 {
        %b = aref.get %r : !aref.ring
        aref.consumed %r, %b : !aref.ring
      }
    }
  }
  return
}
