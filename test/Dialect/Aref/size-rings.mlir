// RUN: raddle-opt %s -split-input-file -verify-diagnostics -aref-size-rings | FileCheck %s

!ring = !aref.ring<!tilegpu.shared<128x128xf16, inner 1, width 64>>

// Slots have 32 KiB, and seven fit.
// CHECK: aref.create from 0 to [0] depth 5 :
// CHECK: aref.create from 0 to [0] depth 2 :
func.func @elastic_ring_grows(%n: index) attributes {tilegpu.target = "sm_90a"} {
  %grows = aref.create from 0 to [0] depth 1 elastic : !ring
  %stays = aref.create from 0 to [0] depth 2 : !ring
  aref.parallel [#aref.role<groups = 1>] {
    scf.for %i = %n to %n step %n {
      %borrow, %x = aref.get %grows : !ring
    }
  }
  return
}

// -----

func.func @too_deep() attributes {tilegpu.target = "sm_90a"} {
  // expected-error @below {{needs 262272 bytes of shared memory, 29824 more than the 232448}}
  %ring = aref.create from 0 to [0] depth 8
      : !aref.ring<!tilegpu.shared<128x128xf16, inner 1, width 64>>
  aref.parallel [#aref.role<groups = 1>] {
    %c0 = arith.constant 0 : index
  }
  return
}
