// RUN: raddle-opt %s -split-input-file -aref-verify-protocol -verify-diagnostics -o /dev/null

func.func @missing_consumed(%n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %r = aref.create from 0 to [1] depth 2 : !aref.ring
  aref.parallel [#aref.role<groups = 1>, #aref.role<groups = 1>] {
    scf.for %i = %c0 to %n step %c1 {
      aref.put %r : !aref.ring {}
    }
  }, {
    // expected-note @below {{every way through this 'scf.for'}}
    scf.for %i = %c0 to %n step %c1 {
      // expected-error @below {{borrows a slot that is not consumed on every path}}
      %b = aref.get %r : !aref.ring
    }
  }
  return
}

// -----

func.func @never_consumed() {
  %r = aref.create from 0 to [1] depth 2 : !aref.ring
  aref.parallel [#aref.role<groups = 1>, #aref.role<groups = 1>] {
    aref.put %r : !aref.ring {}
  }, {
    // expected-error @below {{borrows a slot that is never consumed}}
    %b = aref.get %r : !aref.ring
  }
  return
}

// -----

func.func @consumed_in_one_arm(%p: i1) {
  %r = aref.create from 0 to [1] depth 2 : !aref.ring
  aref.parallel [#aref.role<groups = 1>, #aref.role<groups = 1>] {
    aref.put %r : !aref.ring {}
  }, {
    // expected-error @below {{not consumed on every path}}
    %b = aref.get %r : !aref.ring
    // expected-note @below {{every way through this 'scf.if'}}
    scf.if %p {
      aref.consumed %r, %b : !aref.ring
    }
  }
  return
}

// -----

func.func @consumed_twice() {
  %r = aref.create from 0 to [1] depth 2 : !aref.ring
  aref.parallel [#aref.role<groups = 1>, #aref.role<groups = 1>] {
    aref.put %r : !aref.ring {}
  }, {
    %b = aref.get %r : !aref.ring
    // expected-note @below {{consumed here}}
    aref.consumed %r, %b : !aref.ring
    // expected-error @below {{may use a slot after it is consumed}}
    aref.consumed %r, %b : !aref.ring
  }
  return
}

// -----

func.func @consumed_in_another_ring() {
  %r = aref.create from 0 to [1] depth 1 : !aref.ring
  %s = aref.create from 0 to [1] depth 1 : !aref.ring
  aref.parallel [#aref.role<groups = 1>, #aref.role<groups = 1>] {
    aref.put %r : !aref.ring {}
  }, {
    %b = aref.get %r : !aref.ring
    // expected-error @below {{that its role holds from this ring}}
    aref.consumed %s, %b : !aref.ring
  }
  return
}

// -----

!s = !tilegpu.shared<64x64xbf16, inner 1, width 64>
!acc = tensor<64x64xf32, #tilegpu.registers<2, [reg 2:1, lane 4:1, lane 8:0, reg 2:0, reg 8:1, warp 4:0]>>
!f = !tilegpu.future<!acc>
!ring = !aref.ring<!s>
!array = memref<?x?xbf16, strided<[?, 1]>>
!tile = tensor<64x64xbf16, #tilegpu.registers<2, [reg 2:1, lane 4:1, lane 8:0, reg 2:0, reg 8:1, warp 4:0]>>
func.func @use_a_stage_after_consumed(%n: index, %a: !array) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %r = aref.create from 0 to [1] depth 2 : !ring
  aref.parallel [#aref.role<groups = 1>, #aref.role<groups = 1>] {
    scf.for %i = %c0 to %n step %c1 {
      aref.put %r : !ring {
        %x = tilegpu.fetch engine %a[%c0, %c0] : !array -> !s
        aref.yield %x : !s
      }
    }
  }, {
    scf.for %i = %c0 to %n step %c1 {
      %b, %x = aref.get %r : !ring
      // expected-error @below {{'tilegpu.read' op may use a slot after it is consumed}}
      %y = tilegpu.read %x {aref.place = #aref.place<stage = 1, order = 0>} : !s -> !tile
      // expected-note @below {{consumed here}}
      aref.consumed %r, %b {aref.place = #aref.place<stage = 0, order = 1>} : !ring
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
func.func @consumed_while_a_dot_reads(%n: index, %a: !array) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %r = aref.create from 0 to [1] depth 2 : !ring
  aref.parallel [#aref.role<groups = 1>, #aref.role<groups = 1>] {
    scf.for %i = %c0 to %n step %c1 {
      aref.put %r : !ring {
        %x = tilegpu.fetch engine %a[%c0, %c0] : !array -> !s
        aref.yield %x : !s
      }
    }
  }, {
    %zero = arith.constant dense<0.0> : !acc
    scf.for %i = %c0 to %n step %c1 {
      %b, %x = aref.get %r : !ring
      // expected-note @below {{the dot starts here}}
      %f = tilegpu.mma %x, %x, %zero : !s, !s, !acc -> !f
      %d = tilegpu.wait %f {aref.place = #aref.place<stage = 1, order = 1>} : !f
      // expected-error @below {{a dot may still be reading}}
      aref.consumed %r, %b {aref.place = #aref.place<stage = 0, order = 2>} : !ring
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
func.func @wait_in_one_arm(%p: i1, %a: !array) {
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
    // expected-note @below {{the dot starts here}}
    %f = tilegpu.mma %x, %x, %zero : !s, !s, !acc -> !f
    scf.if %p {
      %d = tilegpu.wait %f : !f
    }
    // expected-error @below {{a dot may still be reading}}
    aref.consumed %r, %b : !ring
  }
  return
}

// -----

func.func @different_trip_counts(%n: index, %m: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %r = aref.create from 0 to [1] depth 2 : !aref.ring
  aref.parallel [#aref.role<groups = 1>, #aref.role<groups = 1>] {
    // expected-note @below {{this is the one in role 0}}
    scf.for %i = %c0 to %n step %c1 {
      aref.put %r : !aref.ring {}
    }
  }, {
    // expected-error @below {{may have a different trip count in role 1 than in role 0}}
    scf.for %i = %c0 to %m step %c1 {
      %b = aref.get %r : !aref.ring
      aref.consumed %r, %b : !aref.ring
    }
  }
  return
}

// -----

func.func @bounds_from_different_loops(%m: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %r = aref.create from 0 to [1] depth 1 : !aref.ring
  aref.parallel [#aref.role<groups = 1>, #aref.role<groups = 1>] {
    %k = scf.for %j = %c0 to %m step %c1 iter_args(%sum = %c0) -> index {
      %more = arith.addi %sum, %j : index
      scf.yield %more : index
    }
    // expected-note @below {{in role 0}}
    scf.for %i = %c0 to %k step %c1 {
      aref.put %r : !aref.ring {}
    }
  }, {
    %k = scf.for %j = %c0 to %m step %c1 iter_args(%sum = %c0) -> index {
      %more = arith.subi %sum, %j : index
      scf.yield %more : index
    }
    // expected-error @below {{may have a different trip count}}
    scf.for %i = %c0 to %k step %c1 {
      %b = aref.get %r : !aref.ring
      aref.consumed %r, %b : !aref.ring
    }
  }
  return
}

// -----

func.func @bound_from_another_counter(%n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %r = aref.create from 0 to [1] depth 1 : !aref.ring
  aref.parallel [#aref.role<groups = 1>, #aref.role<groups = 1>] {
    scf.for %i = %c0 to %n step %c1 {
      scf.for %j = %c0 to %n step %c1 {
        // expected-note @below {{in role 0}}
        scf.for %k = %c0 to %i step %c1 {
          aref.put %r : !aref.ring {}
        }
      }
    }
  }, {
    scf.for %i = %c0 to %n step %c1 {
      scf.for %j = %c0 to %n step %c1 {
        // expected-error @below {{may have a different trip count}}
        scf.for %k = %c0 to %j step %c1 {
          %b = aref.get %r : !aref.ring
          aref.consumed %r, %b : !aref.ring
        }
      }
    }
  }
  return
}

// -----

func.func @too_shallow_for_a_carried_borrow(%n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  // expected-note @below {{the ring is made here}}
  %r = aref.create from 0 to [1] depth 1 : !aref.ring
  aref.parallel [#aref.role<groups = 1>, #aref.role<groups = 1>] {
    aref.put %r : !aref.ring {}
    scf.for %i = %c0 to %n step %c1 {
      aref.put %r : !aref.ring {}
    }
  }, {
    %first = aref.get %r : !aref.ring
    %last = scf.for %i = %c0 to %n step %c1 iter_args(%held = %first) -> !aref.borrow {
      // expected-error @below {{a ring of depth 1 is too shallow for its borrows}}
      %next = aref.get %r : !aref.ring
      aref.consumed %r, %held : !aref.ring
      scf.yield %next : !aref.borrow
    }
    aref.consumed %r, %last : !aref.ring
  }
  return
}

// -----

func.func @borrow_held_while_the_ring_goes_round(%n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  // expected-note @below {{the ring is made here}}
  %r = aref.create from 0 to [1] depth 4 : !aref.ring
  aref.parallel [#aref.role<groups = 1>, #aref.role<groups = 1>] {
    aref.put %r : !aref.ring {}
    scf.for %i = %c0 to %n step %c1 {
      aref.put %r : !aref.ring {}
    }
  }, {
    %a = aref.get %r : !aref.ring
    scf.for %i = %c0 to %n step %c1 {
      // expected-error @below {{a ring of depth 4 is too shallow}}
      %b = aref.get %r : !aref.ring
      aref.consumed %r, %b : !aref.ring
    }
    aref.consumed %r, %a : !aref.ring
  }
  return
}

// -----

func.func @too_shallow_for_its_stages(%n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %r = aref.create from 0 to [0] depth 2 : !aref.ring
  aref.parallel [#aref.role<groups = 1>] {
    scf.for %i = %c0 to %n step %c1 {
      // expected-error @below {{may deadlock if its loop has a trip count of 3: role 0 waits here for an empty slot in a ring of depth 2}}
      aref.put %r {aref.place = #aref.place<stage = 0, order = 0>} : !aref.ring {}
      %b = aref.get %r {aref.place = #aref.place<stage = 2, order = 1>} : !aref.ring
      aref.consumed %r, %b : !aref.ring
    }
  }
  return
}

// -----

func.func @a_younger_slot_frees_nothing() {
  %r = aref.create from 0 to [1] depth 2 : !aref.ring
  %s = aref.create from 0 to [1] depth 1 : !aref.ring
  aref.parallel [#aref.role<groups = 1>, #aref.role<groups = 1>] {
    aref.put %r : !aref.ring {}
    aref.put %r : !aref.ring {}
    // expected-error @below {{role 0 waits here for an empty slot}}
    aref.put %r : !aref.ring {}
    aref.put %s : !aref.ring {}
  }, {
    %a = aref.get %r : !aref.ring
    %b = aref.get %r : !aref.ring
    aref.consumed %r, %b : !aref.ring
    // expected-note @below {{role 1 waits here for a full slot}}
    %c = aref.get %s : !aref.ring
    aref.consumed %s, %c : !aref.ring
    aref.consumed %r, %a : !aref.ring
    %d = aref.get %r : !aref.ring
    aref.consumed %r, %d : !aref.ring
  }
  return
}

// -----

func.func @opposite_orders(%n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %r = aref.create from 0 to [1] depth 4 : !aref.ring
  %s = aref.create from 1 to [0] depth 4 : !aref.ring
  aref.parallel [#aref.role<groups = 1>, #aref.role<groups = 1>] {
    scf.for %i = %c0 to %n step %c1 {
      // expected-error @below {{may deadlock if its loop has a trip count of 1: role 0 waits here for a full slot}}
      %b = aref.get %s : !aref.ring
      aref.put %r : !aref.ring {}
      aref.consumed %s, %b : !aref.ring
    }
  }, {
    scf.for %i = %c0 to %n step %c1 {
      // expected-note @below {{role 1 waits here for a full slot}}
      %b = aref.get %r : !aref.ring
      aref.put %s : !aref.ring {}
      aref.consumed %r, %b : !aref.ring
    }
  }
  return
}

// -----

func.func @consumer_skips_slots(%n: index, %p: i1) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  // expected-note @below {{it is made here}}
  %r = aref.create from 0 to [1, 2] depth 2 : !aref.ring
  aref.parallel [#aref.role<groups = 1>, #aref.role<groups = 1>, #aref.role<groups = 1>] {
    scf.for %i = %c0 to %n step %c1 {
      aref.put %r : !aref.ring {}
    }
  }, {
    scf.for %i = %c0 to %n step %c1 {
      %b = aref.get %r : !aref.ring
      aref.consumed %r, %b : !aref.ring
    }
  }, {
    scf.for %i = %c0 to %n step %c1 {
      // expected-error @below {{can fall a lap behind}}
      scf.if %p {
        %b = aref.get %r : !aref.ring
        aref.consumed %r, %b : !aref.ring
      }
    }
  }
  return
}

// -----

func.func @consumer_gets_every_other_slot(%n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %r = aref.create from 0 to [1] depth 2 : !aref.ring
  aref.parallel [#aref.role<groups = 1>, #aref.role<groups = 1>] {
    scf.for %i = %c0 to %n step %c1 {
      aref.put %r : !aref.ring {}
      // expected-error @below {{role 0 puts 2 and role 1 gets 1; a consumer that does not get every slot can fall a lap behind}}
      aref.put %r : !aref.ring {}
    }
  }, {
    scf.for %i = %c0 to %n step %c1 {
      %b = aref.get %r : !aref.ring
      aref.consumed %r, %b : !aref.ring
    }
  }
  return
}

// -----

func.func @one_loop_against_two(%n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %r = aref.create from 0 to [1] depth 1 : !aref.ring
  %s = aref.create from 0 to [1] depth 1 : !aref.ring
  aref.parallel [#aref.role<groups = 1>, #aref.role<groups = 1>] {
    scf.for %i = %c0 to %n step %c1 {
      aref.put %r : !aref.ring {}
      aref.put %s : !aref.ring {}
    }
  }, {
    // expected-note @below {{this is the first}}
    scf.for %i = %c0 to %n step %c1 {
      %b = aref.get %r : !aref.ring
      aref.consumed %r, %b : !aref.ring
    }
    // expected-error @below {{all roles need the same loops and guards}}
    scf.for %i = %c0 to %n step %c1 {
      %b = aref.get %s : !aref.ring
      aref.consumed %s, %b : !aref.ring
    }
  }
  return
}

// -----

func.func @multicast_under_a_guard() attributes {tilegpu.cluster = 2} {
  %r = aref.create from 0 to [1] depth 2 multicast : !aref.ring
  aref.parallel [#aref.role<groups = 1>, #aref.role<groups = 1>] {
    // expected-note @below {{it depends on this}}
    %rank = tilegpu.cluster_rank
    %second = arith.index_cast %rank : index to i1
    scf.if %second {
      // expected-error @below {{under a guard that may differ across the cluster}}
      aref.put %r : !aref.ring {}
    }
  }, {

  }
  return
}

// -----

!s = !tilegpu.shared<64x64xbf16, inner 1, width 64>
!acc = tensor<64x64xf32, #tilegpu.registers<2, [reg 2:1, lane 4:1, lane 8:0, reg 2:0, reg 8:1, warp 4:0]>>
!f = !tilegpu.future<!acc>
!ring = !aref.ring<!s>
!array = memref<?x?xbf16, strided<[?, 1]>>
func.func @multicast_from_two_addresses(%a: !array) attributes {tilegpu.cluster = 2} {
  %c0 = arith.constant 0 : index
  %r = aref.create from 0 to [1] depth 2 multicast : !ring
  aref.parallel [#aref.role<groups = 1>, #aref.role<groups = 1>] {
    // expected-note @below {{it depends on this}}
    %rank = tilegpu.cluster_rank
    aref.put %r : !ring {
      // expected-error @below {{multicasts from an address that may differ across the cluster}}
      %x = tilegpu.fetch engine %a[%rank, %c0] multicast : !array -> !s
      aref.yield %x : !s
    }
  }, {
    %b, %x = aref.get %r : !ring
    aref.consumed %r, %b : !ring
  }
  return
}

// -----

func.func @turn_never_passed(%n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %t = aref.turns among [0]
  aref.parallel [#aref.role<groups = 1>] {
    scf.for %i = %c0 to %n step %c1 {
      // expected-error @below {{role 0 takes 1 and passes 0}}
      aref.take_turn %t
    }
  }
  return
}

// -----

func.func @turn_passed_first() {
  %t = aref.turns among [0]
  aref.parallel [#aref.role<groups = 1>] {
    // expected-error @below {{passes a turn that its role has not taken}}
    aref.pass_turn %t
    aref.take_turn %t
  }
  return
}

// -----

func.func @group_waits_in_its_turn_for_the_next() {
  %r = aref.create from 0 to [0] depth 1 : !aref.ring
  %t = aref.turns among [0]
  aref.parallel [#aref.role<groups = 2>] {
    // expected-note @below {{group 1 of role 0 waits here for its turn}}
    aref.take_turn %t
    aref.put %r : !aref.ring {}
    // expected-error @below {{group 0 of role 0 waits here for a full slot}}
    %b = aref.get %r : !aref.ring
    aref.consumed %r, %b : !aref.ring
    aref.pass_turn %t
  }
  return
}

// -----

func.func @sync_in_a_turn() {
  %t = aref.turns among [0]
  aref.parallel [#aref.role<groups = 2>] {
    // expected-note @below {{waits here for its turn}}
    aref.take_turn %t
    // expected-error @below {{waits here for the others to reach this step}}
    tilegpu.sync role
    aref.pass_turn %t
  }
  return
}

// -----

func.func @trips_differ_by_group() {
  aref.parallel [#aref.role<groups = 2>] {
    // expected-error @below {{belongs to the level below rings}}
    %n = tilegpu.group_index
  }
  return
}

// -----

func.func @barrier_of_its_own(%zero: i32) {
  %barrier = tilegpu.alloc 8 align 8
  aref.parallel [#aref.role<groups = 1>] {
    // expected-error @below {{belongs to the level below rings}}
    tilegpu.await %barrier[%zero] parity %zero
  }
  return
}
